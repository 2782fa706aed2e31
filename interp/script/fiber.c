// See fiber.h.
#include "script/fiber.h"

#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
  TICK_MS = 10,
  TICKS_PER_TURN = 2,
  STALLED_TICKS = 20,   // longer than any pause of the collector is expected to be
  HEAPS_PER_STATE = 16, // all fibers of a state together get this many times one's allowance
};

static constexpr int TICK_SIGNAL = SIGVTALRM;

static thread_local Fiber *volatile running;
static thread_local timer_t cpu_timer;
static thread_local bool has_cpu_timer;

static void *heap_allocate(void *argument, void *block, size_t old_size, size_t size) {
  Heap *heap = argument;
  heap->activity = (heap->activity + 1) & 0xffffff;
  if (!block) old_size = 0; // it is a type tag then
  if (size == 0) {
    free(block);
    heap->used -= old_size;
    return nullptr;
  }
  const Fiber *fiber = running;
  if (size > old_size && fiber &&
      (fiber->expired || heap->used + (size - old_size) > heap->ceiling))
    return nullptr;
  block = must(realloc(block, size));
  heap->used += size - old_size;
  return block;
}

static void on_instruction(lua_State *L, lua_Debug *unused) {
  Fiber *fiber = running;
  if (fiber && fiber->expired) { // stay armed, so that whatever catches the error is stopped too
    fiber->heap->activity++;
    // An error first, because after a yield Lua 5.4.4 reports the line of the instruction before.
    if (!fiber->warned || !lua_isyieldable(L)) {
      fiber->warned = true;
      lua_pushnil(L);
      lua_error(L);
    }
    lua_yield(L, 0);
    return;
  }
  lua_sethook(L, nullptr, 0, 0);
  if (fiber && fiber->preemptible && fiber->ticks_this_turn >= TICKS_PER_TURN &&
      lua_isyieldable(L)) {
    fiber->paused = true;
    lua_yield(L, 0);
  }
}

// Hooks never fire inside a C function, and a pattern can backtrack for years. A fiber that has
// neither allocated nor run Lua for this long, inside one of a few known functions, is in a loop
// that only reads, so it is safe to leave that from the signal handler.
static void interrupt_if_stalled(Fiber *fiber) {
  bool stalled = fiber->activity_seen == fiber->heap->activity;
  fiber->activity_seen = fiber->heap->activity;
  fiber->stalled_ticks = stalled ? fiber->stalled_ticks + 1 : 0;
  lua_Debug frame;
  if (fiber->stalled_ticks < STALLED_TICKS || !lua_getstack(fiber->thread, 0, &frame)) return;
  lua_getinfo(fiber->thread, "f", &frame);
  lua_CFunction function = lua_tocfunction(fiber->thread, -1);
  for (const lua_CFunction *known = fiber->heap->interruptible; *known; known++) {
    if (function != *known) continue;
    sigset_t tick; // the handler will not return to unblock it
    sigemptyset(&tick);
    sigaddset(&tick, TICK_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &tick, nullptr);
    lua_error(fiber->thread);
  }
  lua_pop(fiber->thread, 1);
}

static void on_tick(int number) {
  Fiber *fiber = running;
  if (!fiber) return;
  fiber->ticks_this_turn++;
  if ((int64_t)++fiber->ticks * TICK_MS > fiber->heap->limits.cpu_ms) fiber->expired = true;
  // Arming walks the whole call stack, which in a runaway recursion can take longer than a tick.
  if (!lua_gethookmask(fiber->thread)) lua_sethook(fiber->thread, on_instruction, LUA_MASKCOUNT, 1);
  if (fiber->expired) interrupt_if_stalled(fiber);
}

static void delete_cpu_timer(void *timer) {
  timer_delete(*(timer_t *)timer);
}

static pthread_key_t cpu_timer_key; // only for its destructor

static void prepare_process() {
  struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART};
  sigaction(TICK_SIGNAL, &action, nullptr);
  pthread_key_create(&cpu_timer_key, delete_cpu_timer);
}

static void start_cpu_timer() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, prepare_process);
  struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK_SIGNAL};
  event._sigev_un._tid = gettid(); // glibc has no public name for this field
  if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &cpu_timer) != 0) must(nullptr);
  struct timespec tick = {0, TICK_MS * 1000000L};
  timer_settime(cpu_timer, 0, &(struct itimerspec){tick, tick}, nullptr);
  pthread_setspecific(cpu_timer_key, &cpu_timer);
  has_cpu_timer = true;
}

lua_State *heap_new_state(Heap *heap, const Limits *limits) {
  *heap = (Heap){.limits = *limits};
  lua_State *L = must(lua_newstate(heap_allocate, heap));
  luaL_openlibs(L);
  lua_gc(L, LUA_GCGEN, 0, 0); // nearly all that an attempt allocates dies with it
  if (luaL_dostring(L, "return string.find, string.match, string.gsub, string.gmatch('', ''),"
                       " string.rep, table.move, table.insert"))
    must(nullptr);
  for (int i = 0; i < lua_gettop(L); i++) heap->interruptible[i] = lua_tocfunction(L, i + 1);
  lua_settop(L, 0);
  return L;
}

FiberResult fiber_resume(Fiber *fiber, int arguments, int *results) {
  if (!has_cpu_timer) start_cpu_timer();
  Heap *heap = fiber->heap;
  size_t allowance = heap->limits.memory_bytes;
  size_t start = heap->used > fiber->grown ? heap->used - fiber->grown : 0;
  heap->ceiling = start + allowance;
  if (heap->ceiling > HEAPS_PER_STATE * allowance) heap->ceiling = HEAPS_PER_STATE * allowance;
  fiber->ticks_this_turn = fiber->paused = 0;

  running = fiber;
  int status = lua_resume(fiber->thread, nullptr, arguments, results);
  running = nullptr;

  fiber->grown = fiber->paused && heap->used > start ? heap->used - start : 0;
  if (status == LUA_OK) return FIBER_RETURNED;
  if (fiber->expired) return FIBER_OUT_OF_TIME;
  if (status == LUA_YIELD) return fiber->paused ? FIBER_PAUSED : FIBER_YIELDED;
  return status == LUA_ERRMEM ? FIBER_OUT_OF_MEMORY : FIBER_RAISED;
}
