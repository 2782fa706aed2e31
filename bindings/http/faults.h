// A transport around another, which makes calls go wrong on purpose. Stepping, verify, drill and
// the specs all go through it. A call has a fault if it comes with one, or if a rule matches it.
//
// What it has taken on, such as a late call, outlives the attempt and the engine, as on a network.
#pragma once

#include "http/transport.h"

typedef struct {
  Fault fault;
  Slice step; // a path or a pattern, after "PARENT'S STEP/" in a child; absent for any
  Phase phase;
  int number;   // of the call in its attempt; 0 for any
  int attempt;  // the one
  bool lasting; // and all that follow
} FaultRule;

typedef struct Faults Faults;
struct Faults {
  Transport contract;
  Transport *inner;
  Clock *clock;
  bool is_patient; // silence lasts until the call's timeout, and is not reported at once
  void (*observe)(Faults *, HttpCall *); // if set, it sees each call and may change its fault
  int64_t injected;
  int64_t strays; // calls that are held, or on their way, with nobody waiting for them
  Buffer rules;
  struct Mishap *mishaps;
};

void faults_init(Faults *faults, Transport *inner, Clock *clock);

// Forgets its rules, and drops its strays. It can be used again.
void faults_clear(Faults *faults);

void faults_add_rule(Faults *faults, FaultRule rule); // the first that matches wins
void faults_forget_rules(Faults *faults);

// Lets the late calls arrive. One that came with its fault does so after its step's compensation.
void faults_release(Faults *faults);

// A call's step, as a rule names it.
void faults_add_step(Buffer *out, const CallOrigin *origin);
