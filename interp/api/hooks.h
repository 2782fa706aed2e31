// Webhooks. A hook's script turns a provider's request into a request of the API, a signal or a
// start, and the provider gets the reply that it expects only when that one has been stored.
//
// Anyone may call a hook, so a failure is explained in the log and not in the reply. Hooks are not
// stored: whoever hosts the API loads them. stdlib/skald/sandbox/hook.lua is their other half.
#pragma once

#include "api/api.h"

void hooks_free(Api *api);
