// A transport around another, which gives the calls of some services an OAuth 2 bearer token from
// the client credentials grant (RFC 6749, section 4.4).
//
// A service has one request for a token out at a time. A call that is refused with 401 is sent once
// more, with a newer token. One that gets no token was never sent. Tokens stay in here.
#pragma once

#include "http/transport.h"

// The request for a token. It goes to the service of the same name among the `issuers`.
typedef struct {
  Slice service, target;
  Slice headers; // NUL-terminated entries
  Slice body;
  Slice origin; // where that issuer is
} GrantSettings;

typedef struct {
  Transport contract;
  Transport *inner, *issuers;
  Clock *clock;
  struct Grant *grants;
  Arena settings; // every one that there has been, since a request may still point to it
} OAuth;

void oauth_init(OAuth *oauth, Transport *inner, Transport *issuers, Clock *clock);

// An array of GrantSettings, which are copied, in place of those that it has.
void oauth_configure(OAuth *oauth, Slice grants);

void oauth_expire_tokens(OAuth *oauth);

// Drops its tokens and its requests for them. Both only once every call is done or cancelled.
void oauth_clear(OAuth *oauth);
void oauth_free(OAuth *oauth);
