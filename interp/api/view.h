// A run as the API shows it.
#pragma once

#include "engine/state.h"

void view_add_run(Buffer *out, const RunState *state);
