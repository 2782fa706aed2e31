// The Lua module skald.fetch: blocking HTTP on one kept connection, for the command line's
// requests to a server.
#include "base/socket_path.h"
#include "bindings.h"
#include "http/transfer.h"

#include <errno.h>

#define CONNECTION_CLASS "connection"

// Its user value is the table that it was opened with, which `endpoint` points into.
typedef struct {
  Endpoint endpoint;
  SocketPath socket_path;
  Transfer transfer;
  HttpCall call;
} Connection;

static int connection_close(lua_State *L) {
  Connection *connection = luaL_checkudata(L, 1, CONNECTION_CLASS);
  transfer_free(&connection->transfer);
  socket_path_close(&connection->socket_path);
  http_call_free(&connection->call);
  *connection = (Connection){};
  return 0;
}

static int connection_request(lua_State *L) {
  Connection *connection = luaL_checkudata(L, 1, CONNECTION_CLASS);
  luaL_argcheck(L, connection->transfer.handle, 1, "it is closed");
  HttpCall *call = &connection->call;
  http_call_free(call);
  *call = (HttpCall){.method = slice_field(L, 2, "method").data,
                     .target = slice_field(L, 2, "target"),
                     .body = slice_field(L, 2, "body")};
  Slice key = slice_field(L, 2, "key");
  if (key.data) buffer_printf(&call->headers, "Idempotency-Key: %s", key.data);
  if (key.data) buffer_add_char(&call->headers, '\0');
  transfer_prepare(&connection->transfer, call, luaL_checkinteger(L, 3));
  transfer_conclude(&connection->transfer, curl_easy_perform(connection->transfer.handle));
  if (call->status) {
    lua_pushinteger(L, call->status);
    push_slice(L, buffer_slice(&call->reply_body));
    return 2;
  }
  lua_pushnil(L);
  push_slice(L, buffer_slice(&call->error));
  lua_pushboolean(L, call->sends > 0);
  return 3;
}

static int fetch_open(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  Connection *connection = push_object(L, CONNECTION_CLASS, sizeof *connection);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  const char *socket = slice_field(L, 1, "socket").data;
  if (socket && !socket_path_open(&connection->socket_path, socket))
    return luaL_error(L, "%s: %s", socket, strerror(errno));
  connection->endpoint = (Endpoint){.url = slice_field(L, 1, "url").data,
                                    .headers = slice_field(L, 1, "headers"),
                                    .unix_socket = connection->socket_path.name.data,
                                    .max_reply_bytes = INT32_MAX};
  transfer_init(&connection->transfer, must(curl_easy_init()), &connection->endpoint);
  return 1;
}

void bind_fetch(lua_State *L) {
  static const luaL_Reg METHODS[] = {
      {"request", connection_request}, {"close", connection_close}, {"__gc", connection_close}, {}};
  static const luaL_Reg FUNCTIONS[] = {{"open", fetch_open}, {}};
  define_class(L, CONNECTION_CLASS, METHODS);
  luaL_newlib(L, FUNCTIONS);
  provide_module(L, "skald.fetch");
}
