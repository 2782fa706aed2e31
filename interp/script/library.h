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
  size_t users;
  UT_hash_handle by_id, by_saga;
} Version;

struct Library {
  Runner runner;
  Clock *clock;
  Transport *transport;
  Limits limits;
  Version *loaded;  // by id
  Version *current; // by saga
};

Library *library_new(Clock *clock, Transport *transport, const Limits *limits);
void library_free(Library *library);

// Compiles a bundle, unless it is loaded already, and takes a reference. NULL if it is broken.
Version *library_load(Library *library, Slice bundle, Buffer *error);

// Makes a bundle the version that new runs of its saga take.
bool library_deploy(Library *library, Slice bundle, Buffer *error);

// Takes a reference. NULL if there is no such saga.
Version *library_current(Library *library, Slice saga);

void version_release(Version *version);
