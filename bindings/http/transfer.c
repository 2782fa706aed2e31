// See transfer.h.
#include "http/transfer.h"

#include "base/version.h"

#include <strings.h>

enum { LONGEST_RETRY_AFTER_S = 24 * 3600, MAX_HEADER_BYTES = 64 << 10 };
enum { EXPECT_FROM_BYTES = 1 << 20 }; // libcurl would ask leave to send more, and may wait for it

// libcurl repeats a request by itself when a reused connection dies, and may then report that it
// could not connect. Only this count tells whether the request has left.
static int before_send(void *argument, char *ip, char *local_ip, int port, int local_port) {
  ((Transfer *)argument)->call->sends++;
  return CURL_PREREQFUNC_OK;
}

static size_t collect(HttpCall *call, Buffer *into, Slice bytes, size_t limit) {
  if (into->size + bytes.size > limit) {
    buffer_printf(&call->error, "the reply%s past the size limit of %zu bytes",
                  into == &call->reply_headers ? "'s headers are" : " is", limit);
    return 0;
  }
  buffer_add_slice(into, bytes);
  return bytes.size;
}

static size_t on_header(char *bytes, size_t one, size_t size, void *argument) {
  HttpCall *call = ((Transfer *)argument)->call;
  return collect(call, &call->reply_headers, (Slice){bytes, size}, MAX_HEADER_BYTES);
}

static size_t on_body(char *bytes, size_t one, size_t size, void *argument) {
  const Transfer *transfer = argument;
  HttpCall *call = transfer->call;
  return collect(call, &call->reply_body, (Slice){bytes, size},
                 transfer->endpoint->max_reply_bytes);
}

void transfer_init(Transfer *transfer, CURL *handle, const Endpoint *endpoint) {
  *transfer = (Transfer){handle};
  curl_easy_setopt(handle, CURLOPT_PRIVATE, transfer);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->error);
  curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, before_send);
  curl_easy_setopt(handle, CURLOPT_PREREQDATA, transfer);
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, transfer);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "skald/" SKALD_VERSION);
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
  curl_easy_setopt(handle, CURLOPT_NOPROXY, "*"); // the environment does not redirect money
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L); // never block on a slow name lookup
  curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
  // With a CA folder set, libcurl parses the whole CA bundle again for every connection.
  curl_easy_setopt(handle, CURLOPT_CAPATH, (char *)nullptr);
  transfer_aim(transfer, endpoint);
}

void transfer_aim(Transfer *transfer, const Endpoint *endpoint) {
  if (transfer->endpoint == endpoint) return;
  CURL *handle = transfer->handle;
  const char *system_bundle = nullptr;
  transfer->endpoint = endpoint;
  curl_easy_getinfo(handle, CURLINFO_CAINFO, &system_bundle);
  curl_easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, endpoint->unix_socket);
  curl_easy_setopt(handle, CURLOPT_CAINFO, endpoint->ca_file ? endpoint->ca_file : system_bundle);
  curl_easy_setopt(handle, CURLOPT_SSLCERT, endpoint->certificate_file);
  curl_easy_setopt(handle, CURLOPT_SSLKEY, endpoint->key_file);
}

void transfer_free(Transfer *transfer) {
  curl_easy_cleanup(transfer->handle);
  buffer_free(&transfer->url);
  buffer_free(&transfer->header_nodes);
}

Transfer *transfer_of(CURL *handle) {
  char *transfer = nullptr;
  curl_easy_getinfo(handle, CURLINFO_PRIVATE, &transfer);
  return (Transfer *)transfer;
}

static void add_node(Buffer *nodes, const char *header) {
  buffer_add(nodes, &(struct curl_slist){(char *)header}, sizeof(struct curl_slist));
}

static void add_defaults(Buffer *nodes, Slice defaults) {
  size_t count = nodes->size / sizeof(struct curl_slist);
  for (Slice header; slice_next_entry(&defaults, &header);) {
    const struct curl_slist *earlier = (const struct curl_slist *)nodes->data;
    size_t name_size = strcspn(header.data, ":") + 1, i = 0;
    while (i < count && strncasecmp(earlier[i].data, header.data, name_size) != 0) i++;
    if (i == count) add_node(nodes, header.data);
  }
}

static struct curl_slist *list_headers(Transfer *transfer, const HttpCall *call) {
  Buffer *nodes = &transfer->header_nodes;
  buffer_truncate(nodes, 0);
  Slice own = buffer_slice(&call->headers);
  for (Slice header; slice_next_entry(&own, &header);) add_node(nodes, header.data);
  add_defaults(nodes, transfer->endpoint->headers);
  // A header with no value removes libcurl's own.
  add_defaults(nodes, call->body.data ? SLICE("Content-Type: application/json\0")
                                      : SLICE("Content-Type:\0"));
  if (call->body.size >= EXPECT_FROM_BYTES) add_node(nodes, "Expect:");
  struct curl_slist *list = (struct curl_slist *)nodes->data;
  for (size_t i = 1; i < nodes->size / sizeof *list; i++) list[i - 1].next = &list[i];
  return list;
}

void transfer_prepare(Transfer *transfer, HttpCall *call, int64_t timeout_ms) {
  CURL *handle = transfer->handle;
  transfer->call = call;
  transfer->error[0] = '\0';
  buffer_truncate(&transfer->url, 0);
  buffer_add_text(&transfer->url, transfer->endpoint->url);
  if (call->target.size && transfer->url.size && transfer->url.data[transfer->url.size - 1] == '/')
    transfer->url.size--;
  buffer_add_slice(&transfer->url, call->target);
  curl_easy_setopt(handle, CURLOPT_URL, transfer->url.data);
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, list_headers(transfer, call));
  curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)(timeout_ms > 0 ? timeout_ms : 1));
  curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST,
                   strcmp(call->method, "POST") ? call->method : nullptr);
  if (strcmp(call->method, "GET") == 0) {
    curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
  } else {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, (long)call->body.size);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, call->body.data ? call->body.data : "");
  }
}

void transfer_conclude(Transfer *transfer, CURLcode result) {
  HttpCall *call = transfer->call;
  transfer->call = nullptr;
  if (result != CURLE_OK) {
    bool garbled = result == CURLE_UNSUPPORTED_PROTOCOL || result == CURLE_WEIRD_SERVER_REPLY;
    call->unreadable = result != CURLE_OPERATION_TIMEDOUT && (garbled || call->reply_headers.size);
    if (!call->error.data)
      buffer_add_text(&call->error,
                      transfer->error[0] ? transfer->error : curl_easy_strerror(result));
    return;
  }
  long status = 0;
  curl_off_t seconds = 0;
  curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(transfer->handle, CURLINFO_RETRY_AFTER, &seconds);
  call->status = (int)status;
  if (seconds > 0)
    call->retry_after_ms =
        1000 * (seconds < LONGEST_RETRY_AFTER_S ? seconds : LONGEST_RETRY_AFTER_S);
}
