// What one node asks of another, or answers, and its bytes in a Relay.
#pragma once

#include "api/api.h"

typedef struct {
  enum { PARCEL_MESSAGE, PARCEL_REQUEST, PARCEL_ANSWER } kind;
  int64_t number; // among its sender's; an answer has its question's

  Uuid run;
  Message message;    // without its pointers, which are these:
  Slice target, note; // a bundle, and an encoded event

  ApiRequest request;

  int status; // a request's, or a message's WatchResult
  Slice body; // the reply; or why the message has failed or is refused
} Parcel;

void parcel_encode(Buffer *out, Parcel parcel);

// It points into `bytes`, and its texts end with a NUL.
Parcel parcel_decode(Slice bytes);
