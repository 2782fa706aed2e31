// Runs one attempt of a saga's function as a Lua coroutine, which sleeps while its calls are out.
#pragma once

#include "engine/runner.h"
#include "http/transport.h"
#include "script/fiber.h"

// The Runner's `start` and `abandon`.
void attempt_start(Runner *runner, Attempt *attempt);
void attempt_abandon(Runner *runner, Attempt *attempt);

// Registers skald.attempt, through which the stdlib reaches the attempt that is running.
void bind_attempt(lua_State *L);

// What attempt.c and the Lua module share.
typedef struct {
  Attempt *attempt;
  Fiber fiber;
  int64_t deadline; // on the steady clock
  HttpCall call;    // the latest
  bool call_is_out;
  bool is_retracted; // its latest call is being prepared again, for a new OAuth token
  bool is_over;      // it has yielded for good, and its outcome is set
  Timer next_turn;
} Execution;

// The execution whose Lua code is running on this thread, or null.
Execution *execution_running();
Execution *check_running(lua_State *L); // raises an error if there is none

// Adds the functions of attempt_readers.c to the table on top of the stack.
void add_readers(lua_State *L);
