// Private to the host: what host.c and doors.c share.
#pragma once

#include "api/server.h"
#include "base/socket_path.h"
#include "host/host.h"
#include "http/oauth.h"

enum { GUESTS, CLIENTS, OUTSIDERS, DOOR_COUNT };

struct Host {
  HostSettings settings;
  Loop *loop;
  Loop *wire;       // for the calls of busy services
  Loop *chore_loop; // started when it is first needed
  Transport *services, *issuers;
  OAuth oauth;
  Faults faults;
  Surroundings surroundings;
  Buffer facts;
  int guest_listener;
  Api *api;
  Server *servers[DOOR_COUNT]; // each may be null
  SocketPath socket_path;
  bool started;
  Buffer failure;

  Errand stop;
  Timer drain_timer;
  enum { RUNS, ATTEMPTS, REPLIES } draining;
  int64_t drain_deadline;
};

// Listens on the Unix socket. Callers wait there until open_doors.
bool open_guest_socket(Host *host, Buffer *error);
void open_doors(Host *host, const HostSettings *settings);
