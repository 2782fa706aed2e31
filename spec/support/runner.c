// Runs busted inside Skald's own Lua state, so that specs can reach its modules and the simulator,
// and so that a sanitizer build covers them.
#include "cli/tools.h"
#include "sim/sim_module.h"

int main(int argc, char **argv) {
  lua_State *L = tools_open();
  bind_sim(L);
  return tools_run(L, "spec.support.busted", argc, argv);
}
