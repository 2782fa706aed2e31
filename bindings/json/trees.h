// json-c's trees of the short texts that were decoded last. Each step of a run reads the same input
// and results again, and parsing costs more than all the rest of a decode.
#pragma once

#include "base/bytes.h"

#include <json-c/json.h>

enum { LONGEST_KEPT_TEXT = 1024 };

typedef struct {
  struct KeptTree *by_text, *by_use; // the second starts with the longest unused
  size_t weight;
} Trees;

// False if it has none. The tree of "null" is a null pointer.
bool trees_find(Trees *trees, Slice text, json_object **tree);

// Takes over the tree, which lasts at least until the next call.
void trees_keep(Trees *trees, Slice text, json_object *tree);

void trees_free(Trees *trees);
