// Turns what runs do into mail for the outbox: alerts, and notices of a run's end. A server also
// logs scripts' own lines, and tells its meter and its feed. A declined step or a retry is business
// as usual, and is only journaled.
#pragma once

#include "api/courier.h"
#include "api/feed.h"
#include "api/meter.h"

typedef struct {
  Reporter contract;
  Buffer alert_service; // absent: alerts are only logged
  bool logs_lines;
  Courier couriers[2]; // by MailKind, so that a backlog of notices delays no alert
  Meter *meter;        // or null
  Feed *feed;
  Slice redacted; // see Redaction
} Outbox;

// `courier` has the settings of both, and the alerts' quiet period.
void outbox_init(Outbox *outbox, Courier courier, Slice alert_service, bool logs_lines);
void outbox_direct_alerts(Outbox *outbox, Slice service, int64_t quiet_ms);
