// Private to skald.json: exact JSON, to and from Lua values.
//
// Nothing changes on a round trip but spacing, key order and the spelling of a number or string.
// An array has a marking metatable, null is the NULL light userdata, and a number that no Lua
// number holds exactly is a userdata with its text.
#pragma once

#include "bindings.h"
#include "json/trees.h"

#define EXACT_NUMBER_CLASS "JSON number"

// json-c clamps a long integer but keeps the text of a decimal, so the scan appends this to one.
#define LONG_INTEGER_MARK "E-00"
bool is_long_integer(const char *digits); // past 64 bits

// The module's working memory, and the first upvalue of its functions.
typedef struct {
  int max_depth;
  size_t max_bytes;
  json_tokener *tokener;
  Trees kept;
  json_object *large; // a tree that is not kept. It is here so that an error cannot leak it
  Buffer mended;      // the text for json-c, where it differs from the input
  Buffer out;
  size_t containers; // written so far
  Buffer keys;       // Slices: those of each object being written, outermost first
} Codec;

typedef struct {
  const char *problem; // null if there is none
  size_t offset;
} ScanResult;

extern const char TOO_DEEP[], TOO_MANY[]; // two such problems

// json-c takes up to 800 bytes for each array or object, outside Lua's memory limit. So a text may
// have one for each this many bytes of the size limit.
enum { BYTES_PER_CONTAINER = 32 };

// Refuses what json-c would let through or alter. Leaves a text for json-c in `mended` if the
// input needs help. `text` is followed by a NUL.
ScanResult json_scan(Slice text, int max_depth, size_t max_containers, Buffer *mended);

typedef struct {
  char text[32];
} FloatText;

// The fewest digits that read back as `value`.
FloatText json_format_float(double value);

int json_decode(lua_State *L);
int json_peek(lua_State *L);
int json_encode(lua_State *L);
