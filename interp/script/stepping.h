// What stepping adds to a call: a failure that an operator has chosen, and a record for them to
// read.
#pragma once

#include "engine/runner.h"
#include "http/transport.h"

// How the call that the attempt has just entered is to fail, if it is.
FailureKind injected_kind(const Attempt *attempt);

// Answers a call as a participant that fails with this kind would. Nothing is sent.
void inject_failure(HttpCall *call, FailureKind kind);

// Replaces `detail` with the call and its reply, in the form that a failed call has.
void describe_call(Buffer *detail, const HttpCall *call);
