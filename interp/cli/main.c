// The program `skald`. Its commands are in stdlib/skald/cli/.
#include "cli/tools.h"

int main(int argc, char **argv) {
  return tools_run(tools_open(), "skald.cli", argc, argv);
}
