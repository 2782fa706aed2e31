// See stepping.h.
#include "script/stepping.h"

#include "base/text.h"

enum { KEPT_BYTES = 16 << 10 };

static Slice kept(Slice text) {
  return (Slice){text.data, text.size < KEPT_BYTES ? text.size : KEPT_BYTES};
}

void describe_call(Buffer *detail, const HttpCall *call) {
  if (call->origin.is_private) return;
  buffer_truncate(detail, 0);
  buffer_add_text(detail, "{\"request\":{");
  json_add_string_member(detail, "service", call->service);
  json_add_string_member(detail, "method", slice_of(call->method));
  json_add_string_member(detail, "path", kept(call->origin.target));
  if (call->origin.body.data) json_add_string_member(detail, "body", kept(call->origin.body));
  if (call->status) {
    buffer_add_text(detail, "},\"reply\":{");
    json_add_integer_member(detail, "status", call->status);
    json_add_string_member(detail, "body", kept(buffer_slice(&call->reply_body)));
  }
  buffer_add_text(detail, "}}");
}
