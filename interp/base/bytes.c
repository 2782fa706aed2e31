// See bytes.h.
#include "base/bytes.h"

#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST_BUFFER = 120 };

void *must(void *allocated) {
  if (allocated) return allocated;
  fputs("skald: out of memory\n", stderr);
  abort();
}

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

void buffer_grow(Buffer *buffer, size_t extra) {
  size_t needed = buffer->size + extra + 1;
  size_t doubled = buffer->capacity ? buffer->capacity * 2 : SMALLEST_BUFFER;
  buffer->capacity = needed > doubled ? needed : doubled;
  buffer->data = must(realloc(buffer->data, buffer->capacity));
}

void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments) {
  char *text = NULL;
  if (vasprintf(&text, format, arguments) < 0) text = NULL;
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
  char digits[24];
  buffer_add(buffer, digits, (size_t)snprintf(digits, sizeof digits, "%lld", (long long)value));
}

void buffer_free(Buffer *buffer) {
  free(buffer->data);
  *buffer = (Buffer){0};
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
  return (Slice){obstack_copy0(arena, slice.data, (int)slice.size), slice.size};
}

void arena_free(Arena *arena) {
  obstack_free(arena, NULL);
}
