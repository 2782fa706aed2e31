// Delivers one kind of the outbox's mail, at least once: an entry is resolved only after its
// service has answered with a 2xx, and is tried again without end until then.
//
// An alert is also logged. After one is delivered its entry stays for a quiet period, and counts
// the alerts of the same cause, which then go out as one.
#pragma once

#include "engine/gates.h"
#include "http/transport.h"

typedef struct {
  MailKind kind;
  Clock *clock;
  Store *store;
  Transport *transport;
  const Gates *gates;
  int64_t quiet_ms;
  bool logs;

  enum { COURIER_RUNNING, COURIER_LEAVING, COURIER_DEAD } mode; // leaving, it takes only new mail
  bool reading, has_new_mail;
  int64_t delivered;
  StoreRequest page;
  struct Delivery *deliveries;
  Timer timer;
} Courier;

// Has it look at the outbox.
void courier_call(Courier *courier);

bool courier_is_busy(const Courier *courier);

// The store must not answer any request afterwards.
void courier_free(Courier *courier);
