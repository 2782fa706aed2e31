// Memory and byte strings: borrowed slices, growing buffers and arenas.
// Allocation never returns null. Out of memory ends the process, which the journal makes safe.
#pragma once

#include <obstack.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

// From now on the allocator itself ends the process when it fails. Libraries cannot be left to
// cope: json-c would leave a member out of what it parses, and report success.
void end_process_when_out_of_memory();

// Ends the process if an allocation, ours or a library's, has failed.
[[gnu::returns_nonnull]] void *must(void *allocated);
[[gnu::returns_nonnull]] void *allocate(size_t size); // zeroed
#define NEW(type) ((type *)allocate(sizeof(type)))

// Borrowed bytes. Null data means "absent", which is not the same as empty.
typedef struct {
  const char *data;
  size_t size;
} Slice;

#define SLICE(literal) ((Slice){literal, sizeof(literal) - 1})
#define ABSENT ((Slice){nullptr, 0})
#define SLICE_ARGS(slice) (int)(slice).size, (slice).data ? (slice).data : "" // for "%.*s"

static inline Slice slice_of(const char *text) {
  return (Slice){text, text ? strlen(text) : 0};
}

static inline bool slice_equal(Slice a, Slice b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

// Takes the next NUL-terminated entry off a list of them. False at the end.
bool slice_next_entry(Slice *list, Slice *entry);
bool slice_has_entry(Slice list, Slice wanted);

// Owned bytes, followed by a NUL. A zeroed buffer is absent until something is added, even nothing.
typedef struct {
  char *data;
  size_t size, capacity;
} Buffer;

void buffer_grow(Buffer *buffer, size_t extra); // makes room
[[gnu::format(printf, 2, 3)]]
void buffer_printf(Buffer *buffer, const char *format, ...);
[[gnu::format(printf, 2, 0)]]
void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments);
void buffer_add_integer(Buffer *buffer, int64_t value);
void buffer_blank(Buffer *buffer, Slice secrets); // each NUL-terminated one, with asterisks
void buffer_free(Buffer *buffer);

static inline void buffer_add(Buffer *buffer, const void *bytes, size_t size) {
  if (!buffer->data || buffer->capacity - buffer->size <= size) buffer_grow(buffer, size);
  if (size) memcpy(buffer->data + buffer->size, bytes, size);
  buffer->size += size;
  buffer->data[buffer->size] = '\0';
}

static inline void buffer_add_slice(Buffer *buffer, Slice slice) {
  buffer_add(buffer, slice.data, slice.size);
}

static inline void buffer_add_text(Buffer *buffer, const char *text) {
  buffer_add(buffer, text, strlen(text));
}

static inline void buffer_add_char(Buffer *buffer, char c) {
  buffer_add(buffer, &c, 1);
}

static inline void buffer_truncate(Buffer *buffer, size_t size) {
  buffer->size = size;
  if (buffer->data) buffer->data[size] = '\0';
}

static inline Slice buffer_slice(const Buffer *buffer) {
  return (Slice){buffer->data, buffer->size};
}

// Goes through a Buffer or Slice that holds an array of `type`.
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable
#define FOR_EACH(type, item, bytes)                                                                \
  for (type *item = (type *)(bytes).data;                                                          \
       (uintptr_t)item < (uintptr_t)(bytes).data + (bytes).size; item++)
// NOLINTEND(bugprone-macro-parentheses)

// Many small allocations that are freed together.
typedef struct obstack Arena;

void arena_init(Arena *arena);
void *arena_allocate(Arena *arena, size_t size); // zeroed
Slice arena_copy(Arena *arena, Slice slice);     // NUL-terminated; absent stays absent
void arena_free(Arena *arena);
