// The operations with which this process's own tools inject faults. The body of a PUT is a list of
// rules, as stdlib/skald/faults.lua has checked it.
#include "api/operation.h"
#include "base/text.h"

void look_at_faults(Operation *operation) {
  const Faults *faults = operation->api->surroundings->faults;
  Buffer *out = &operation->out;
  buffer_add_char(out, '{');
  json_add_integer_member(out, "injected", faults->injected);
  json_add_integer_member(out, "strays", faults->strays);
  json_add_integer_member(out, "alerts_delivered",
                          operation->api->outbox.couriers[MAIL_ALERT].delivered);
  buffer_add_char(out, '}');
  operation_reply(operation, 200);
}

void set_faults(Operation *operation) {
  Faults *faults = operation->api->surroundings->faults;
  Buffer text = {};
  buffer_add_slice(&text, operation->request->body);
  json_object *rules = operation->fields = must(json_tokener_parse(text.data));
  buffer_free(&text);
  faults_forget_rules(faults);
  for (size_t i = 0; i < json_object_array_length(rules); i++) {
    json_object *rule = json_object_array_get_idx(rules, i);
    Fault fault = {(FaultKind)number_of_name(FAULT_NAMES, text_member(rule, "fault")),
                   (int)integer_member(rule, "times"), integer_member(rule, "delay")};
    faults_add_rule(
        faults, (FaultRule){fault, text_member(rule, "step"),
                            (Phase)number_of_name(PHASE_NAMES, text_member(rule, "phase")),
                            (int)integer_member(rule, "call"), (int)integer_member(rule, "attempt"),
                            integer_member(rule, "lasting")});
  }
  look_at_faults(operation);
}

void release_late_calls(Operation *operation) {
  faults_release(operation->api->surroundings->faults);
  look_at_faults(operation);
}
