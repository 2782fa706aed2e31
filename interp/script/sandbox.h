// A Lua state for users' code. C talks to it through one stdlib module, its entry, in strings.
//
// The entry keeps the standard libraries to itself and gives scripts a narrower environment. Every
// entry has a function explain(error, thread), which describes a fiber that failed; the first
// string that it returns is a message.
#pragma once

#include "script/fiber.h"

typedef struct Sandbox Sandbox;

// `bind`, if given, registers further C modules first.
Sandbox *sandbox_new(const char *entry, const Limits *limits, void (*bind)(lua_State *));
void sandbox_free(Sandbox *sandbox);

// Calls a function of the entry and waits for it. Its results, or on failure those of explain, are
// added to `results`; nil adds nothing.
bool sandbox_call(Sandbox *sandbox, const char *function, const Slice *arguments,
                  size_t argument_count, Buffer *results, size_t result_count);

// The parts of sandbox_call, for a caller that resumes the fiber itself.
void sandbox_begin(Sandbox *sandbox, Fiber *fiber, const char *function);
void sandbox_end(Sandbox *sandbox, Fiber *fiber, FiberResult how, Buffer *results, size_t count);

// Ends a fiber that is suspended, with no explanation.
void sandbox_discard(Sandbox *sandbox, Fiber *fiber);
