// One libcurl handle, reused for one HttpCall after another: how a call is put on the wire, and
// what is known about it afterwards.
#pragma once

#include "http/transport.h"

#include <curl/curl.h>

// Where calls go. All of it outlives the transfers that use it.
typedef struct {
  const char *url; // a call's target follows it, without doubling a slash at its end
  Slice headers;   // NUL-terminated entries; a call's own header of the same name wins
  const char *ca_file, *certificate_file, *key_file;
  const char *unix_socket;
  size_t max_reply_bytes;
} Endpoint;

typedef struct {
  CURL *handle;
  const Endpoint *endpoint;
  HttpCall *call;
  Buffer url;
  Buffer header_nodes; // a curl_slist whose nodes are contiguous
  char error[CURL_ERROR_SIZE];
} Transfer;

// Takes over `handle`. The transfer must not move afterwards.
void transfer_init(Transfer *transfer, CURL *handle, const Endpoint *endpoint);
void transfer_free(Transfer *transfer);
Transfer *transfer_of(CURL *handle);

// Between calls, points it to another endpoint.
void transfer_aim(Transfer *transfer, const Endpoint *endpoint);

void transfer_prepare(Transfer *transfer, HttpCall *call, int64_t timeout_ms);

// Fills in the call's answer.
void transfer_conclude(Transfer *transfer, CURLcode result);
