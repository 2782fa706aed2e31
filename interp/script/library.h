// The versions of sagas that are in memory, one sandbox each, and which are current.
// It is also the engine's runner. A version stays while it is current or a run is using it.
#pragma once

#include "engine/runner.h"
#include "http/transport.h"
#include "script/sandbox.h"

typedef struct Library Library;

typedef struct Version {
  Program program;
  Library *library;
  Sandbox *sandbox;
  Slice services; // NUL-terminated names
  Slice children; // likewise, of the sagas that it starts and whose scripts it does not bring
  size_t users;
  UT_hash_handle by_id, by_saga;
} Version;

struct Library {
  Runner runner;
  Clock *clock;
  Transport *transport;
  Limits limits;
  Buffer profiles;  // see ApiSettings
  Version *loaded;  // by id
  Version *current; // by saga
};

Library *library_new(Clock *clock, Transport *transport, const Limits *limits);
void library_free(Library *library);

// Compiles a bundle, on any thread. Null if it is broken.
Version *version_compile(const Limits *limits, Slice bundle, int64_t now, Buffer *error);

// Takes a compiled version in, and a reference to it, or to its twin if that is loaded already.
Version *library_adopt(Library *library, Version *version);

// Takes a reference. Null if the version is not loaded.
Version *library_find_bundle(Library *library, Slice bundle);

// All of those in one.
Version *library_load(Library *library, Slice bundle, Buffer *error);

// Makes it the version that new runs of its saga take.
void library_make_current(Library *library, Version *version);
void library_retire(Library *library, Slice saga);

// After the transport has gained services.
void library_check_services(Library *library);

// Takes a reference. Null if there is no such saga.
Version *library_current(Library *library, Slice saga);

void version_release(Version *version);
