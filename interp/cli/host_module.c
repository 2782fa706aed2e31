// The Lua module skald.host: opens hosts and participants for a command.
// Each keeps the table that it was opened with as its user value, and points into its strings.
#include "cli/tools.h"
#include "host/host.h"
#include "host/participants.h"
#include "store/copies.h"

#define HOST_CLASS "host"
#define PARTICIPANTS_CLASS "participants"

typedef struct {
  Host *host;
  Buffer services; // an array of their settings
  ApiLists lists;
} HostBox;

static int fail_with(lua_State *L, Buffer *error) {
  lua_pushnil(L);
  push_and_free(L, error);
  return 2;
}

static ServiceSettings read_service(lua_State *L, int at, const Limits *limits) {
  Endpoint endpoint = {.url = slice_field(L, at, "url").data,
                       .headers = slice_field(L, at, "headers"),
                       .ca_file = slice_field(L, at, "ca").data,
                       .certificate_file = slice_field(L, at, "certificate").data,
                       .key_file = slice_field(L, at, "key").data,
                       .max_reply_bytes = limits->body_bytes};
  return (ServiceSettings){slice_field(L, at, "name"), endpoint, integer_field(L, at, "timeout"),
                           (size_t)integer_field(L, at, "concurrency"),
                           (size_t)integer_field(L, at, "queue")};
}

static int socket_field(lua_State *L, int at, const char *name) {
  return boolean_field(L, at, name) ? (int)integer_field(L, at, name) : -1;
}

// The settings point into the box and into the table at `options`.
static HostSettings read_settings(lua_State *L, int options, HostBox *box) {
  buffer_truncate(&box->services, 0);
  ApiSettings api = check_api_settings(L, options, &box->lists);
  lua_getfield(L, options, "services");
  for (lua_Integer i = 1; lua_rawgeti(L, -1, i) == LUA_TTABLE; i++) {
    ServiceSettings service = read_service(L, lua_gettop(L), &api.limits);
    buffer_add(&box->services, &service, sizeof service);
    lua_pop(L, 1);
  }
  lua_pop(L, 2);
  return (HostSettings){
      .database = slice_field(L, options, "database").data,
      .database_name = slice_field(L, options, "database_name").data,
      .may_create = boolean_field(L, options, "may_create"),
      .takes_guests = boolean_field(L, options, "takes_guests"),
      .listener = socket_field(L, options, "listener"),
      .hooks_listener = socket_field(L, options, "hooks_listener"),
      .token = slice_field(L, options, "token").data,
      .client_token = slice_field(L, options, "client_token").data,
      .api = api,
      .services = (const ServiceSettings *)box->services.data,
      .service_count = box->services.size / sizeof(ServiceSettings),
      .secrets = {slice_field(L, options, "credentials"), slice_field(L, options, "secrets")}};
}

static int open_host(lua_State *L) {
  lua_settop(L, 1);
  HostBox *box = push_object(L, HOST_CLASS, sizeof *box);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  HostSettings settings = read_settings(L, 1, box);
  bool busy = false;
  Buffer error = {};
  box->host = host_open(&settings, &busy, &error);
  if (box->host) return 1;
  int results = fail_with(L, &error);
  lua_pushboolean(L, busy);
  return results + 1;
}

static Host *check_host(lua_State *L) {
  HostBox *box = luaL_checkudata(L, 1, HOST_CLASS);
  luaL_argcheck(L, box->host, 1, "it is closed");
  return box->host;
}

static int host_method_reconfigure(lua_State *L) {
  Host *host = check_host(L);
  HostSettings settings = read_settings(L, 2, lua_touserdata(L, 1));
  host_reconfigure(host, &settings);
  return 0;
}

static int host_method_open_doors(lua_State *L) {
  host_open_doors(check_host(L));
  return 0;
}

static int host_method_start(lua_State *L) {
  host_start(check_host(L));
  return 0;
}

static int host_method_request(lua_State *L) {
  Buffer body = {};
  lua_pushinteger(L, host_request(check_host(L), check_request(L, 2), &body));
  push_and_free(L, &body);
  return 2;
}

static int host_method_close(lua_State *L) {
  HostBox *box = luaL_checkudata(L, 1, HOST_CLASS);
  Buffer failure = {};
  if (box->host) host_close(box->host, &failure);
  box->host = nullptr;
  buffer_free(&box->services);
  api_lists_free(&box->lists);
  push_and_free(L, &failure);
  return 1;
}

static int back_up(lua_State *L) {
  Buffer error = {};
  return back_up_file(luaL_checkstring(L, 1), luaL_checkstring(L, 2), &error)
             ? 1
             : fail_with(L, &error);
}

typedef struct {
  CopyProgress progress;
  lua_State *L;
} Copying;

static void report_progress(CopyProgress *progress) {
  lua_State *L = CONTAINER_OF(progress, Copying, progress)->L;
  lua_pushvalue(L, 3);
  lua_pushinteger(L, progress->runs);
  lua_pushinteger(L, progress->total);
  if (lua_pcall(L, 2, 0, 0) != LUA_OK) lua_pop(L, 1);
}

static int copy(lua_State *L) {
  Buffer error = {};
  Copying copying = {{.report = report_progress}, L};
  if (!copy_to_postgres(luaL_checkstring(L, 1), luaL_checkstring(L, 2), &copying.progress, &error))
    return fail_with(L, &error);
  lua_pushinteger(L, copying.progress.runs);
  return 1;
}

static int open_participants(lua_State *L) {
  Limits limits = check_limits(L, 1);
  Participants **box = push_object(L, PARTICIPANTS_CLASS, sizeof(Participants *));
  *box = participants_new(&limits);
  return 1;
}

static Participants *check_participants(lua_State *L) {
  Participants **box = luaL_checkudata(L, 1, PARTICIPANTS_CLASS);
  luaL_argcheck(L, *box, 1, "it is closed");
  return *box;
}

static int participants_method_add(lua_State *L) {
  Buffer error = {};
  bool added =
      participants_add(check_participants(L), check_slice(L, 2), luaL_checkstring(L, 3), &error);
  return added ? 1 : fail_with(L, &error);
}

static int participants_method_start(lua_State *L) {
  participants_start(check_participants(L), (int)luaL_checkinteger(L, 2),
                     optional_slice(L, 3).data);
  lua_settop(L, 3);
  lua_setiuservalue(L, 1, 1);
  return 0;
}

static int participants_method_close(lua_State *L) {
  Participants **box = luaL_checkudata(L, 1, PARTICIPANTS_CLASS);
  if (*box) participants_close(*box);
  *box = nullptr;
  return 0;
}

void bind_host(lua_State *L) {
  static const luaL_Reg HOST[] = {{"reconfigure", host_method_reconfigure},
                                  {"open_doors", host_method_open_doors},
                                  {"start", host_method_start},
                                  {"request", host_method_request},
                                  {"close", host_method_close},
                                  {"__gc", host_method_close},
                                  {}};
  static const luaL_Reg PARTICIPANTS[] = {{"add", participants_method_add},
                                          {"start", participants_method_start},
                                          {"close", participants_method_close},
                                          {"__gc", participants_method_close},
                                          {}};
  static const luaL_Reg FUNCTIONS[] = {{"open", open_host},
                                       {"participants", open_participants},
                                       {"back_up", back_up},
                                       {"copy", copy},
                                       {}};
  define_class(L, HOST_CLASS, HOST);
  define_class(L, PARTICIPANTS_CLASS, PARTICIPANTS);
  luaL_newlib(L, FUNCTIONS);
  provide_module(L, "skald.host");
}
