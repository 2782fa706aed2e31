// Builds a plan from its description, which stdlib/saga/plan.lua writes and has already checked.
#pragma once

#include "engine/plan.h"

// The plan's arena is ready.
void plan_read(Plan *plan, const char *description);
