// See trees.h.
#include "json/trees.h"

#include <stdlib.h>
#include <uthash.h>
#include <utlist.h>

// A tree weighs its text's bytes and a little more. This is room for the inputs of some hundreds of
// runs, and a typical tree takes 15 times its weight in memory.
enum { MOST_WEIGHT = 192 << 10, WEIGHT_OF_A_ROOT = 64 };

typedef struct KeptTree {
  json_object *tree;
  struct KeptTree *prev, *next;
  UT_hash_handle hh;
  char text[];
} KeptTree;

bool trees_find(Trees *trees, Slice text, json_object **tree) {
  KeptTree *kept;
  HASH_FIND(hh, trees->by_text, text.data, text.size, kept);
  if (!kept) return false;
  DL_DELETE(trees->by_use, kept);
  DL_APPEND(trees->by_use, kept);
  *tree = kept->tree;
  return true;
}

static void drop_longest_unused(Trees *trees) {
  KeptTree *kept = trees->by_use;
  trees->weight -= kept->hh.keylen + WEIGHT_OF_A_ROOT;
  DL_DELETE(trees->by_use, kept);
  HASH_DEL(trees->by_text, kept);
  json_object_put(kept->tree);
  free(kept);
}

void trees_keep(Trees *trees, Slice text, json_object *tree) {
  trees->weight += text.size + WEIGHT_OF_A_ROOT;
  while (trees->by_text && trees->weight > MOST_WEIGHT) drop_longest_unused(trees);
  KeptTree *kept = allocate(sizeof *kept + text.size);
  kept->tree = tree;
  memcpy(kept->text, text.data, text.size);
  HASH_ADD(hh, trees->by_text, text, text.size, kept);
  DL_APPEND(trees->by_use, kept);
}

void trees_free(Trees *trees) {
  while (trees->by_text) drop_longest_unused(trees);
}
