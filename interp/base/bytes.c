// See bytes.h.
#include "base/bytes.h"

#include <errno.h>
#include <mimalloc.h>
#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST_BUFFER = 120 };

void *must(void *allocated) {
  if (allocated) return allocated;
  fputs("skald: out of memory\n", stderr);
  abort();
}

#ifdef SKALD_MIMALLOC
static void on_allocator_error(int error, void *unused) {
  if (error == ENOMEM) must(nullptr);
}

void end_process_when_out_of_memory() {
  mi_register_error(on_allocator_error, nullptr);
}
#else
void end_process_when_out_of_memory() {} // a sanitizer's allocator does so already
#endif

void *allocate(size_t size) {
  return must(calloc(1, size));
}

bool slice_next_entry(Slice *list, Slice *entry) {
  if (list->size == 0) return false;
  *entry = slice_of(list->data);
  list->data += entry->size + 1;
  list->size -= entry->size + 1;
  return true;
}

bool slice_has_entry(Slice list, Slice wanted) {
  for (Slice entry; slice_next_entry(&list, &entry);)
    if (slice_equal(entry, wanted)) return true;
  return false;
}

void buffer_grow(Buffer *buffer, size_t extra) {
  size_t needed = buffer->size + extra + 1;
  if (buffer->data && needed <= buffer->capacity) return;
  size_t doubled = buffer->capacity ? buffer->capacity * 2 : SMALLEST_BUFFER;
  buffer->capacity = needed > doubled ? needed : doubled;
  buffer->data = must(realloc(buffer->data, buffer->capacity));
}

void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments) {
  char *text = nullptr;
  if (vasprintf(&text, format, arguments) < 0) text = nullptr;
  buffer_add_text(buffer, must(text));
  free(text);
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  buffer_vprintf(buffer, format, arguments);
  va_end(arguments);
}

void buffer_add_integer(Buffer *buffer, int64_t value) {
  char digits[20], *end = digits + sizeof digits,
                   *at = end; // printf is slow for how often this runs
  uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
  do *--at = (char)('0' + rest % 10);
  while (rest /= 10);
  if (value < 0) *--at = '-';
  buffer_add(buffer, at, (size_t)(end - at));
}

// It searches a copy, in which blanking one secret does not hide another that overlaps it.
void buffer_blank(Buffer *buffer, Slice secrets) {
  enum { SHORTEST_SECRET = 6 }; // anything shorter would also be found in ordinary text
  if (!buffer->size || !secrets.size) return;
  Buffer original = {};
  buffer_add_slice(&original, buffer_slice(buffer));
  const char *end = original.data + original.size;
  for (Slice secret; slice_next_entry(&secrets, &secret);) {
    if (secret.size < SHORTEST_SECRET) continue;
    for (const char *at = original.data;
         (at = memmem(at, (size_t)(end - at), secret.data, secret.size)); at += secret.size)
      memset(buffer->data + (at - original.data), '*', secret.size);
  }
  buffer_free(&original);
}

void buffer_free(Buffer *buffer) {
  free(buffer->data);
  *buffer = (Buffer){};
}

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

void arena_init(Arena *arena) {
  obstack_init(arena);
}

void *arena_allocate(Arena *arena, size_t size) {
  return memset(obstack_alloc(arena, (int)size), 0, size);
}

Slice arena_copy(Arena *arena, Slice slice) {
  if (!slice.data) return slice;
  // NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): it is how obstack.h aligns
  return (Slice){obstack_copy0(arena, slice.data, (int)slice.size), slice.size};
}

void arena_free(Arena *arena) {
  obstack_free(arena, nullptr);
}
