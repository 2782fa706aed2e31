// See problem.h.
#include "api/problem.h"

#include "base/text.h"

const char *status_title(int status) {
  switch (status) {
  case 200: return "OK";
  case 201: return "Created";
  case 202: return "Accepted";
  case 204: return "No Content";
  case 400: return "Bad Request";
  case 401: return "Unauthorized";
  case 403: return "Forbidden";
  case 404: return "Not Found";
  case 405: return "Method Not Allowed";
  case 409: return "Conflict";
  case 412: return "Precondition Failed";
  case 413: return "Content Too Large";
  case 422: return "Unprocessable Content";
  case 429: return "Too Many Requests";
  case 500: return "Internal Server Error";
  case 502: return "Bad Gateway";
  case 503: return "Service Unavailable";
  default: return status < 400 ? "OK" : "Error";
  }
}

void problem_write(Buffer *out, int status, const char *code, const char *detail) {
  buffer_add_char(out, '{');
  json_add_string_member(out, "title", slice_of(status_title(status)));
  json_add_integer_member(out, "status", status);
  json_add_string_member(out, "code", slice_of(code));
  json_add_string_member(out, "detail", slice_of(detail));
  buffer_add_char(out, '}');
}
