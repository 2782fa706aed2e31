// See library.h.
#include "script/library.h"

#include "script/attempt.h"
#include "script/plan_reader.h"

#include <stdlib.h>

enum { VERSION_ID_SIZE = 16 }; // hex digits of the bundle's SHA-256

static void version_free(Version *version) {
  sandbox_free(version->sandbox);
  plan_free(&version->program.plan);
  free(version);
}

static Version *take(Version *version) {
  if (version) version->users++;
  return version;
}

static Version *library_find(Library *library, Slice id) {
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
static void check_services(Version *version) {
  Transport *transport = version->library->transport;
  Program *program = &version->program;
  program->unusable = ABSENT;
  for (Slice services = version->services, name;
       !program->unusable.data && slice_next_entry(&services, &name);) {
    if (transport->knows(transport, name)) continue;
    Buffer why = {};
    buffer_printf(&why,
                  "saga '%s' uses the unknown service '%s'; give its address with"
                  " --service %s=URL or in skald.conf",
                  program->saga.data, name.data, name.data);
    program->unusable = arena_copy(&program->plan.arena, buffer_slice(&why));
    buffer_free(&why);
  }
}

static bool compile(Version *version, Slice bundle, int64_t now, Buffer *error) {
  Program *program = &version->program;
  Buffer time = {};
  Buffer results[4] = {}; // the plan (or the error), the saga's name, its services, its children
  buffer_add_integer(&time, now);
  Slice arguments[] = {bundle, buffer_slice(&time)};
  bool loaded = sandbox_call(version->sandbox, "load", arguments, 2, results, COUNT_OF(results));
  buffer_free(&time);
  if (loaded) {
    plan_read(&program->plan, results[0].data);
    program->saga = arena_copy(&program->plan.arena, buffer_slice(&results[1]));
    program->source = arena_copy(&program->plan.arena, bundle);
    version->services = arena_copy(&program->plan.arena, buffer_slice(&results[2]));
    version->children = arena_copy(&program->plan.arena, buffer_slice(&results[3]));
  } else {
    buffer_add_slice(error, buffer_slice(&results[0]));
  }
  for (size_t i = 0; i < COUNT_OF(results); i++) buffer_free(&results[i]);
  return loaded;
}

Version *version_compile(const Limits *limits, Slice bundle, int64_t now, Buffer *error) {
  Version *version = NEW(Version);
  Program *program = &version->program;
  version->sandbox = sandbox_new("skald.sandbox.saga", limits, bind_attempt);
  arena_init(&program->plan.arena);
  program->version =
      arena_copy(&program->plan.arena, (Slice){digest_of(bundle).text, VERSION_ID_SIZE});
  if (compile(version, bundle, now, error)) return version;
  version_free(version);
  return nullptr;
}

Version *library_adopt(Library *library, Version *version) {
  Slice id = version->program.version;
  Version *twin = library_find(library, id);
  if (twin) {
    version_free(version);
    return twin;
  }
  version->library = library;
  check_services(version);
  HASH_ADD_KEYPTR(by_id, library->loaded, id.data, id.size, version);
  return take(version);
}

Version *library_find_bundle(Library *library, Slice bundle) {
  return library_find(library, (Slice){digest_of(bundle).text, VERSION_ID_SIZE});
}

Version *library_load(Library *library, Slice bundle, Buffer *error) {
  Version *version = library_find_bundle(library, bundle);
  if (version) return version;
  version = version_compile(&library->limits, bundle, library->clock->now(library->clock), error);
  return version ? library_adopt(library, version) : nullptr;
}

void library_retire(Library *library, Slice saga) {
  Version *version;
  HASH_FIND(by_saga, library->current, saga.data, saga.size, version);
  if (!version) return;
  HASH_DELETE(by_saga, library->current, version);
  version_release(version);
}

void library_make_current(Library *library, Version *version) {
  Slice saga = take(version)->program.saga;
  library_retire(library, saga);
  HASH_ADD_KEYPTR(by_saga, library->current, saga.data, saga.size, version);
}

void library_check_services(Library *library) {
  for (Version *version = library->loaded; version; version = version->by_id.next)
    if (version->program.unusable.data) check_services(version);
}

static Program *acquire(Runner *runner, Slice id, Slice source, Buffer *error) {
  Library *library = CONTAINER_OF(runner, Library, runner);
  Version *version = source.data ? library_load(library, source, error) : library_find(library, id);
  return version ? &version->program : nullptr;
}

static void check_signal(Program *program, Slice name, Slice payload, Buffer *problem) {
  Slice arguments[] = {name, payload};
  sandbox_call(CONTAINER_OF(program, Version, program)->sandbox, "check_signal", arguments,
               COUNT_OF(arguments), problem, 1);
}

static void retain(Runner *runner, Program *program) {
  take(CONTAINER_OF(program, Version, program));
}

static void release(Runner *runner, Program *program) {
  version_release(CONTAINER_OF(program, Version, program));
}

Library *library_new(Clock *clock, Transport *transport, const Limits *limits) {
  Library *library = NEW(Library);
  *library = (Library){{acquire, retain, release, check_signal, attempt_start, attempt_abandon},
                       clock,
                       transport,
                       *limits};
  return library;
}

void library_free(Library *library) {
  while (library->current) library_retire(library, library->current->program.saga);
  buffer_free(&library->profiles);
  free(library);
}
