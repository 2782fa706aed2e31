// The couriers' transport. Mail for the service OWN_API starts a run in this engine; its target is
// the route, "#" and the business key. All other mail goes on to the services.
#pragma once

#include "api/api.h"

void loopback_init(Api *api);
