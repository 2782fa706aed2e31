// What stepping adds to a call: a record of it, for an operator to read.
#pragma once

#include "http/transport.h"

// Replaces `detail` with the call and its reply, in the form that a failed call has.
void describe_call(Buffer *detail, const HttpCall *call);
