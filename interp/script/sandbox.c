// See sandbox.h.
#include "script/sandbox.h"

#include "bindings.h"
#include "script/stdlib.h"

#include <stdlib.h>

enum { POOLED_THREADS = 256 };

struct Sandbox {
  Heap heap;
  lua_State *L; // the entry module is all that is on its stack
  struct {
    lua_State *thread;
    int reference;
  } pool[POOLED_THREADS]; // coroutines that returned normally
  size_t pooled;
};

Sandbox *sandbox_new(const char *entry, const Limits *limits, void (*bind)(lua_State *)) {
  Sandbox *sandbox = NEW(Sandbox);
  lua_State *L = sandbox->L = heap_new_state(&sandbox->heap, limits);
  stdlib_install(L);
  bind_json(L, limits->depth, limits->body_bytes);
  bind_text(L);
  bind_crypto(L);
  lua_newtable(L);
  lua_pushinteger(L, (lua_Integer)limits->body_bytes);
  lua_setfield(L, -2, "body");
  provide_module(L, "skald.limits");
  if (bind) bind(L);
  lua_getglobal(L, "require");
  lua_pushstring(L, entry);
  lua_call(L, 1, 1); // no user's code runs yet
  return sandbox;
}

void sandbox_free(Sandbox *sandbox) {
  if (!sandbox) return;
  lua_close(sandbox->L);
  free(sandbox);
}

void sandbox_begin(Sandbox *sandbox, Fiber *fiber, const char *function) {
  *fiber = (Fiber){.heap = &sandbox->heap};
  if (sandbox->pooled) {
    fiber->thread = sandbox->pool[--sandbox->pooled].thread;
    fiber->reference = sandbox->pool[sandbox->pooled].reference;
  } else {
    fiber->thread = lua_newthread(sandbox->L);
    fiber->reference = luaL_ref(sandbox->L, LUA_REGISTRYINDEX);
  }
  lua_getfield(sandbox->L, 1, function);
  lua_xmove(sandbox->L, fiber->thread, 1);
}

void sandbox_discard(Sandbox *sandbox, Fiber *fiber) {
  luaL_unref(sandbox->L, LUA_REGISTRYINDEX, fiber->reference);
}

static void take_results(Sandbox *sandbox, Fiber *fiber, Buffer *results, size_t count) {
  lua_State *thread = fiber->thread;
  for (int i = 1; i <= lua_gettop(thread) && (size_t)i <= count; i++)
    if (lua_isstring(thread, i)) buffer_add_slice(&results[i - 1], check_slice(thread, i));
  lua_settop(thread, 0);
  if (sandbox->pooled == POOLED_THREADS) {
    sandbox_discard(sandbox, fiber);
    return;
  }
  sandbox->pool[sandbox->pooled].thread = thread;
  sandbox->pool[sandbox->pooled++].reference = fiber->reference;
}

static void push_error(lua_State *to, const Fiber *failed, FiberResult how) {
  const Limits *limits = &failed->heap->limits;
  if (how == FIBER_OUT_OF_TIME)
    lua_pushfstring(to, "the script went past its CPU limit of %I ms", (lua_Integer)limits->cpu_ms);
  else if (how == FIBER_OUT_OF_MEMORY)
    lua_pushfstring(to, "the script went past its memory limit of %I MiB",
                    (lua_Integer)(limits->memory_bytes >> 20));
  else
    lua_xmove(failed->thread, to, 1);
}

static void explain(Sandbox *sandbox, const Fiber *failed, FiberResult how, Buffer *results,
                    size_t count) {
  Fiber fiber; // limited too, since an error's __tostring is the user's code
  sandbox_begin(sandbox, &fiber, "explain");
  push_error(fiber.thread, failed, how);
  lua_rawgeti(fiber.thread, LUA_REGISTRYINDEX, failed->reference);
  int returned;
  if (fiber_resume(&fiber, 2, &returned) == FIBER_RETURNED) {
    take_results(sandbox, &fiber, results, count);
  } else {
    buffer_add_text(&results[0], "the script failed, and so did describing its error");
    sandbox_discard(sandbox, &fiber);
  }
}

void sandbox_end(Sandbox *sandbox, Fiber *fiber, FiberResult how, Buffer *results, size_t count) {
  if (how == FIBER_RETURNED) {
    take_results(sandbox, fiber, results, count);
    return;
  }
  explain(sandbox, fiber, how, results, count);
  sandbox_discard(sandbox, fiber);
  if (how != FIBER_RAISED) lua_gc(sandbox->L, LUA_GCCOLLECT); // a runaway leaves much behind
}

bool sandbox_call(Sandbox *sandbox, const char *function, const Slice *arguments,
                  size_t argument_count, Buffer *results, size_t result_count) {
  Fiber fiber;
  sandbox_begin(sandbox, &fiber, function);
  for (size_t i = 0; i < argument_count; i++) push_slice(fiber.thread, arguments[i]);
  int returned;
  FiberResult how = fiber_resume(&fiber, (int)argument_count, &returned);
  sandbox_end(sandbox, &fiber, how, results, result_count);
  return how == FIBER_RETURNED;
}
