// Arrays in PostgreSQL's binary format. See postgres.h.
#include "store/postgres/postgres.h"

#include <endian.h>

enum { BYTEA = 17, BIGINT = 20, BYTEA_ARRAY = 1001, BIGINT_ARRAY = 1016 };

typedef struct {
  uint32_t dimensions, has_nulls, type, length, lower_bound;
} Heading;

Oid postgres_type_of(const Value *value) {
  switch (value->type) {
  case VALUE_INTEGER: return BIGINT;
  case VALUE_INTEGERS: return BIGINT_ARRAY;
  case VALUE_BLOBS: return BYTEA_ARRAY;
  default: return BYTEA;
  }
}

static void add_element(Buffer *array, const Value *value) {
  uint64_t integer = htobe64((uint64_t)value->integer);
  Slice bytes = value->type != VALUE_INTEGER ? value->bytes
                : value->is_null             ? ABSENT
                                             : (Slice){(const char *)&integer, sizeof integer};
  uint32_t size = htobe32(bytes.data ? (uint32_t)bytes.size : UINT32_MAX);
  buffer_add(array, &size, sizeof size);
  buffer_add_slice(array, bytes);
}

void columns_add_row(Columns *columns, const Value *row) {
  columns->rows++;
  for (size_t at = 0; row[at].type; at++) {
    Buffer *array = &columns->arrays[at];
    Heading heading = {htobe32(1), htobe32(1), htobe32(postgres_type_of(&row[at])),
                       htobe32((uint32_t)columns->rows), htobe32(1)};
    if (!array->size) buffer_add(array, &heading, sizeof heading);
    memcpy(array->data, &heading, sizeof heading);
    add_element(array, &row[at]);
    columns->values[at] = (Value){row[at].type == VALUE_INTEGER ? VALUE_INTEGERS : VALUE_BLOBS,
                                  .bytes = buffer_slice(array)};
  }
}

void columns_free(Columns *columns) {
  for (size_t at = 0; at < MOST_VALUES; at++) buffer_free(&columns->arrays[at]);
}
