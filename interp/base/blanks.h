// A set of values to blank out of any text, in one pass however many there are.
#pragma once

#include "base/bytes.h"

typedef struct Blanks Blanks; // null is the empty set

// It leaves out a value so short that it would be found by chance, and all past the first thousand.
void blanks_add(Blanks **blanks, Slice value);
void blanks_add_all(Blanks **blanks, const Blanks *more);

// With asterisks. That includes the start of one at the end of a text that has been cut.
void blanks_apply(const Blanks *blanks, Buffer *text);

// Adds those that are in the text, each NUL-terminated.
void blanks_list_found(const Blanks *blanks, Slice text, Buffer *found);

void blanks_free(Blanks *blanks);
