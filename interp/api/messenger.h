// The engine's Messenger: takes notes between parents and children, and finds a new child's script.
#pragma once

#include "api/api.h"

void messenger_init(Api *api);
