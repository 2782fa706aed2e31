// See blanks.h. Values are chained by a hash of their first bytes.
#include "base/blanks.h"

#include <stdlib.h>

enum { SHORTEST = 6, MOST = 1000, CHAIN_BITS = 12 };

#define CUT_MARK SLICE("...")

typedef struct {
  size_t at, size; // in `bytes`
  uint16_t next;
} Blank;

// Blanks are numbered from 1, and 0 ends a chain.
struct Blanks {
  uint16_t chains[1 << CHAIN_BITS];
  Buffer all, bytes;
};

static size_t chain_of(const char *start) {
  uint64_t word = 0;
  memcpy(&word, start, SHORTEST);
  return (word * 0x9e3779b97f4a7c15) >> (64 - CHAIN_BITS);
}

static const Blank *blank_at(const Blanks *blanks, size_t number) {
  return number ? (const Blank *)blanks->all.data + number - 1 : nullptr;
}

// The size of the longest that `text` starts with.
static size_t longest_match(const Blanks *blanks, Slice text, bool is_cut) {
  size_t longest = 0;
  for (const Blank *blank = blank_at(blanks, blanks->chains[chain_of(text.data)]); blank;
       blank = blank_at(blanks, blank->next)) {
    size_t size = is_cut && blank->size > text.size ? text.size : blank->size;
    if (size > longest && size <= text.size &&
        memcmp(text.data, blanks->bytes.data + blank->at, size) == 0)
      longest = size;
  }
  return longest;
}

void blanks_add(Blanks **blanks, Slice value) {
  if (value.size < SHORTEST || memchr(value.data, '\0', value.size)) return;
  Blanks *set = *blanks = *blanks ? *blanks : NEW(Blanks);
  size_t count = set->all.size / sizeof(Blank);
  if (count == MOST || longest_match(set, value, false) == value.size) return;
  uint16_t *chain = &set->chains[chain_of(value.data)];
  Blank blank = {set->bytes.size, value.size, *chain};
  buffer_add(&set->all, &blank, sizeof blank);
  buffer_add_slice(&set->bytes, value);
  *chain = (uint16_t)(count + 1);
}

void blanks_add_all(Blanks **blanks, const Blanks *more) {
  if (!more) return;
  FOR_EACH (const Blank, blank, more->all)
    blanks_add(blanks, (Slice){more->bytes.data + blank->at, blank->size});
}

// Moves `rest` on to the next that is in it, and gives its size, or 0.
static size_t find_next(const Blanks *blanks, Slice *rest, bool is_cut) {
  for (; blanks && rest->size >= SHORTEST; rest->data++, rest->size--) {
    size_t size = longest_match(blanks, *rest, is_cut);
    if (size) return size;
  }
  return 0;
}

void blanks_apply(const Blanks *blanks, Buffer *text) {
  Slice rest = buffer_slice(text);
  bool is_cut = rest.size > CUT_MARK.size &&
                strcmp(rest.data + rest.size - CUT_MARK.size, CUT_MARK.data) == 0;
  if (is_cut) rest.size -= CUT_MARK.size;
  for (size_t size; (size = find_next(blanks, &rest, is_cut)); rest.data += size, rest.size -= size)
    memset((char *)rest.data, '*', size);
}

void blanks_list_found(const Blanks *blanks, Slice text, Buffer *found) {
  for (size_t size; (size = find_next(blanks, &text, false));
       text.data += size, text.size -= size) {
    buffer_add(found, text.data, size);
    buffer_add_char(found, '\0');
  }
}

void blanks_free(Blanks *blanks) {
  if (!blanks) return;
  buffer_free(&blanks->all);
  buffer_free(&blanks->bytes);
  free(blanks);
}
