// Runs Lua coroutines within the CPU and memory limits.
//
// A timer on the thread's CPU clock signals every few milliseconds, and only then is a Lua hook
// armed, so code that stays within the limits pays nothing. If pcall swallows the
// hook's error, the hook yields, which pcall cannot intercept.
#pragma once

#include "base/bytes.h"
#include "base/limits.h"

#include <lua.h>
#include <signal.h>

// The memory of one Lua state. Limits apply only while a fiber runs, so C can always push.
typedef struct {
  Limits limits;
  size_t used;
  size_t ceiling;                 // of `used`, for the running fiber
  volatile sig_atomic_t activity; // changes whenever the allocator or the hook runs
  lua_CFunction interruptible[8]; // C functions that can spin without allocating
} Heap;

typedef struct {
  lua_State *thread;
  int reference; // keeps `thread` from being collected
  Heap *heap;
  bool preemptible; // it may be paused to give other runs a turn

  bool warned;  // the hook has raised an error, and it may have been caught
  size_t grown; // what it has added to the heap since it last yielded by itself
  volatile sig_atomic_t ticks, ticks_this_turn, expired, paused;
  sig_atomic_t activity_seen, stalled_ticks; // the signal handler's
} Fiber;

typedef enum {
  FIBER_RETURNED,
  FIBER_YIELDED,
  FIBER_PAUSED, // resume it later, with no arguments
  FIBER_RAISED, // the error is on top of its stack
  FIBER_OUT_OF_TIME,
  FIBER_OUT_OF_MEMORY,
} FiberResult;

// A Lua state with the standard libraries, on `heap`.
lua_State *heap_new_state(Heap *heap, const Limits *limits);

// After the last three results the fiber's stack can be inspected, but it can never run again.
FiberResult fiber_resume(Fiber *fiber, int arguments, int *results);
