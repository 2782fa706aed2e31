// What a server says about its runs on standard error: scripts' own lines, bugs and stuck runs.
// A declined step or a retry is business as usual, and is only in the journal.
#pragma once

#include "engine/state.h"

void log_commit(const RunState *state, Slice events);
