// See parcel.h. One list of fields serves both ways. Nodes of different releases may meet, so a new
// field goes at the end, and one that is missing is 0 or absent.
#include "api/parcel.h"

#include <endian.h>

typedef struct {
  Buffer *out; // null to read
  Slice in;
} Wire;

static Slice take(Wire *wire, size_t size) {
  if (size > wire->in.size) return wire->in = ABSENT;
  Slice taken = {wire->in.data, size};
  wire->in = (Slice){taken.data + size, wire->in.size - size};
  return taken;
}

static int64_t pass_number(Wire *wire, int64_t number) {
  uint64_t bytes = htobe64((uint64_t)number);
  Slice taken = wire->out ? ABSENT : take(wire, sizeof bytes);
  if (wire->out) buffer_add(wire->out, &bytes, sizeof bytes);
  if (taken.data) memcpy(&bytes, taken.data, sizeof bytes);
  return (int64_t)be64toh(bytes);
}

#define PASS(field) ((field) = (typeof(field))pass_number(wire, field))

static void pass_slice(Wire *wire, Slice *slice) {
  size_t size = (size_t)pass_number(wire, slice->data ? (int64_t)slice->size + 1 : 0);
  if (size && wire->out) {
    buffer_add_slice(wire->out, *slice);
    buffer_add_char(wire->out, '\0');
  } else if (size) {
    *slice = take(wire, size);
    slice->size -= slice->size > 0;
  }
}

static void pass_text(Wire *wire, const char **text) {
  Slice slice = slice_of(*text);
  pass_slice(wire, &slice);
  *text = slice.data;
}

static void pass_id(Wire *wire, Uuid *id) {
  Slice bytes = uuid_slice(id);
  pass_slice(wire, &bytes);
  if (bytes.size == sizeof *id) memmove(id, bytes.data, sizeof *id);
}

static void pass_message(Wire *wire, Message *message) {
  Slice *slices[] = {&message->path,
                     &message->proof,
                     &message->result,
                     &message->failure.code,
                     &message->failure.message,
                     &message->by,
                     &message->reason,
                     &message->data,
                     &message->signal,
                     &message->signal_key,
                     &message->lateness.step,
                     &message->lateness.target,
                     &message->lateness.input};
  for (size_t i = 0; i < COUNT_OF(slices); i++) pass_slice(wire, slices[i]);
  pass_id(wire, &message->key);
  PASS(message->kind);
  PASS(message->phase);
  PASS(message->failure.kind);
  PASS(message->dry_run);
  PASS(message->injected);
  PASS(message->lateness.alerts);
  PASS(message->fate);
  PASS(message->fault);
}

static void pass_request(Wire *wire, ApiRequest *request) {
  pass_text(wire, &request->method);
  pass_text(wire, &request->target);
  pass_text(wire, &request->idempotency_key);
  pass_text(wire, &request->caller);
  pass_slice(wire, &request->body);
  PASS(request->may_deploy);
  PASS(request->is_client);
  PASS(request->is_relayed);
}

static void pass_parcel(Wire *wire, Parcel *parcel) {
  PASS(parcel->kind);
  PASS(parcel->number);
  PASS(parcel->status);
  pass_slice(wire, &parcel->body);
  pass_id(wire, &parcel->run);
  pass_slice(wire, &parcel->target);
  pass_slice(wire, &parcel->note);
  pass_message(wire, &parcel->message);
  pass_request(wire, &parcel->request);
}

void parcel_encode(Buffer *out, Parcel parcel) {
  pass_parcel(&(Wire){out}, &parcel);
}

Parcel parcel_decode(Slice bytes) {
  Parcel parcel = {};
  pass_parcel(&(Wire){nullptr, bytes}, &parcel);
  return parcel;
}
