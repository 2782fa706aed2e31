// The limits that `limits` in skald.conf can change. docs/limits.md explains each.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
  size_t body_bytes;   // an input, request, reply, result or output
  int depth;           // nesting in JSON
  int64_t cpu_ms;      // one call of a script's function
  size_t memory_bytes; // what such a function may add to its Lua heap
  size_t active_runs;  // runs held in memory
  size_t steps;        // of one run
  int64_t child_depth; // levels of children under a root run
  size_t active_bytes; // of the journals of the runs held in memory
} Limits;
