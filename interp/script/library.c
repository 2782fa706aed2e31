// See library.h.
#include "script/library.h"

#include "script/attempt.h"
#include "script/plan_reader.h"

#include <stdlib.h>

enum { VERSION_ID_SIZE = 16 }; // hex digits of the bundle's SHA-256

static void version_free(Version *version) {
  sandbox_free(version->sandbox);
  arena_free(&version->program.plan.arena);
  free(version);
}

static Version *take(Version *version) {
  if (version) version->users++;
  return version;
}

static Version *take_loaded(Library *library, Slice id) {
  Version *version;
  HASH_FIND(by_id, library->loaded, id.data, id.size, version);
  return take(version);
}

Version *library_current(Library *library, Slice saga) {
  Version *version;
  HASH_FIND(by_saga, library->current, saga.data, saga.size, version);
  return take(version);
}

void version_release(Version *version) {
  if (--version->users > 0) return;
  HASH_DELETE(by_id, version->library->loaded, version);
  version_free(version);
}

// A run whose service has no address must wait: driving it would fail it for a missing flag.
static void check_services(Version *version, Slice services) {
  Transport *transport = version->library->transport;
  Program *program = &version->program;
  for (Slice name; !program->unusable.data && slice_next_entry(&services, &name);) {
    if (transport->knows(transport, name)) continue;
    Buffer why = {0};
    buffer_printf(&why,
                  "saga '%s' uses the unknown service '%s'; give its address with"
                  " --service %s=URL or in skald.conf",
                  program->saga.data, name.data, name.data);
    program->unusable = arena_copy(&program->plan.arena, buffer_slice(&why));
    buffer_free(&why);
  }
}

static bool compile(Version *version, Slice bundle, Buffer *error) {
  Program *program = &version->program;
  Buffer results[3] = {0}; // the plan (or the error), the saga's name, its services
  bool loaded = sandbox_call(version->sandbox, "load", &bundle, 1, results, COUNT_OF(results));
  if (loaded) {
    plan_read(&program->plan, results[0].data);
    program->saga = arena_copy(&program->plan.arena, buffer_slice(&results[1]));
    program->source = arena_copy(&program->plan.arena, bundle);
    check_services(version, buffer_slice(&results[2]));
  } else {
    buffer_add_slice(error, buffer_slice(&results[0]));
  }
  for (size_t i = 0; i < COUNT_OF(results); i++) buffer_free(&results[i]);
  return loaded;
}

Version *library_load(Library *library, Slice bundle, Buffer *error) {
  Digest digest = digest_of(bundle);
  Slice id = {digest.text, VERSION_ID_SIZE};
  Version *version = take_loaded(library, id);
  if (version) return version;
  version = NEW(Version);
  version->library = library;
  version->sandbox = sandbox_new("skald.sandbox.saga", &library->limits, bind_attempt);
  arena_init(&version->program.plan.arena);
  if (!compile(version, bundle, error)) {
    version_free(version);
    return NULL;
  }
  id = version->program.version = arena_copy(&version->program.plan.arena, id);
  HASH_ADD_KEYPTR(by_id, library->loaded, id.data, id.size, version);
  return take(version);
}

static void retire(Library *library, Version *version) {
  // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misreads uthash
  HASH_DELETE(by_saga, library->current, version);
  version_release(version);
}

bool library_deploy(Library *library, Slice bundle, Buffer *error) {
  Version *version = library_load(library, bundle, error), *previous;
  if (!version) return false;
  Slice saga = version->program.saga;
  HASH_FIND(by_saga, library->current, saga.data, saga.size, previous);
  if (previous) retire(library, previous);
  HASH_ADD_KEYPTR(by_saga, library->current, saga.data, saga.size, version);
  return true;
}

static Program *acquire(Runner *runner, Slice id, Slice source, Buffer *error) {
  Library *library = CONTAINER_OF(runner, Library, runner);
  Version *version = source.data ? library_load(library, source, error) : take_loaded(library, id);
  return version ? &version->program : NULL;
}

static void release(Runner *runner, Program *program) {
  version_release(CONTAINER_OF(program, Version, program));
}

Library *library_new(Clock *clock, Transport *transport, const Limits *limits) {
  Library *library = NEW(Library);
  *library =
      (Library){{acquire, release, attempt_start, attempt_abandon}, clock, transport, *limits};
  return library;
}

void library_free(Library *library) {
  Version *version, *next;
  HASH_ITER (by_saga, library->current, version, next) retire(library, version);
  free(library);
}
