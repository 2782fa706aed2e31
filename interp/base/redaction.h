// Masks the fields that `redact` names: by name, at any depth of JSON and where free text has
// `name: value` or `name=value`; and by value, wherever one that it has seen turns up again.
#pragma once

#include "base/blanks.h"

typedef struct {
  Slice names; // separated by spaces. With none, nothing is masked
  Blanks *values;
} Redaction;

// Notes the values of the named fields in a JSON text, or in any other.
void redaction_learn(Redaction *redaction, Slice text);
void redaction_learn_value(Redaction *redaction, Slice value);

bool redaction_names(const Redaction *redaction, Slice name);

// Each gives its argument if there are no names, and else a masked copy in `arena`.
Slice redaction_of_json(Redaction *redaction, Slice json, Arena *arena);
Slice redaction_of_text(Redaction *redaction, Slice text, Arena *arena);

void redaction_free(Redaction *redaction);
