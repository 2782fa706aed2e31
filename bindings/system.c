// The Lua module skald.system: what the command line needs from the operating system.
// It is never given to a sandbox. Failures are returned as nil and a message.
#include "base/clock.h"
#include "base/embedded.h"
#include "base/version.h"
#include "bindings.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// A signal handler can reach nothing but globals.
static sem_t signal_arrived;
static volatile sig_atomic_t stop_signal, hung_up;

static int fail_with(lua_State *L, const char *message) {
  lua_pushnil(L);
  lua_pushstring(L, message);
  return 2;
}

static int system_terminal_width(lua_State *L) {
  struct winsize size;
  if (ioctl((int)luaL_checkinteger(L, 1), TIOCGWINSZ, &size) != 0) return 0;
  lua_pushinteger(L, size.ws_col ? size.ws_col : 80);
  return 1;
}

static int system_real_path(lua_State *L) {
  char path[PATH_MAX];
  if (!realpath(luaL_checkstring(L, 1), path)) return fail_with(L, strerror(errno));
  lua_pushstring(L, path);
  return 1;
}

static int system_file_kind(lua_State *L) {
  struct stat status;
  if (stat(luaL_checkstring(L, 1), &status) != 0) return fail_with(L, strerror(errno));
  lua_pushstring(L, S_ISDIR(status.st_mode) ? "directory" : "file");
  return 1;
}

static int system_list(lua_State *L) {
  struct dirent **entries;
  int count = scandir(luaL_checkstring(L, 1), &entries, nullptr, alphasort);
  if (count < 0) return fail_with(L, strerror(errno));
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    lua_pushstring(L, entries[i]->d_name);
    lua_rawseti(L, -2, i + 1);
    free(entries[i]);
  }
  free(entries);
  return 1;
}

static int system_make_directory(lua_State *L) {
  if (mkdir(luaL_checkstring(L, 1), lua_toboolean(L, 2) ? 0777 : 0700) != 0 && errno != EEXIST)
    return fail_with(L, strerror(errno));
  lua_pushboolean(L, true);
  return 1;
}

static int system_temporary_directory(lua_State *L) {
  const char *base = getenv("TMPDIR");
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/skald-XXXXXX", base && *base ? base : "/tmp");
  if (!mkdtemp(path)) return luaL_fileresult(L, 0, nullptr);
  lua_pushstring(L, path);
  return 1;
}

static int system_user(lua_State *L) {
  const struct passwd *user = getpwuid(getuid());
  lua_pushstring(L, user ? user->pw_name : nullptr);
  return 1;
}

static int bind_to(const struct addrinfo *address) {
  int listener = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1;
  if (listener < 0) return -1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on); // connections inherit it
  if (bind(listener, address->ai_addr, address->ai_addrlen) == 0 && !listen(listener, SOMAXCONN))
    return listener;
  int problem = errno;
  close(listener);
  errno = problem;
  return -1;
}

static int system_listen(lua_State *L) {
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
  int code = getaddrinfo(luaL_checkstring(L, 1), luaL_checkstring(L, 2), &hints, &found);
  if (code) return fail_with(L, gai_strerror(code));
  int listener = bind_to(found), problem = errno;
  freeaddrinfo(found);
  if (listener < 0) return fail_with(L, strerror(problem));

  struct sockaddr_storage address = {};
  socklen_t size = sizeof address;
  char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
  getsockname(listener, (struct sockaddr *)&address, &size);
  getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
              NI_NUMERICHOST | NI_NUMERICSERV);
  lua_newtable(L);
  lua_pushinteger(L, listener);
  lua_setfield(L, -2, "socket");
  lua_pushfstring(L, address.ss_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
  lua_setfield(L, -2, "url");
  lua_pushboolean(L, strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0);
  lua_setfield(L, -2, "loopback");
  return 1;
}

static void on_stop_signal(int number) {
  if (stop_signal) _exit(128 + number); // the second one does not wait for a drain
  stop_signal = number;
  sem_post(&signal_arrived);
}

static void on_hangup(int number) {
  hung_up = true;
  sem_post(&signal_arrived);
}

static int system_catch_signals(lua_State *L) {
  struct sigaction action = {.sa_handler = on_stop_signal, .sa_flags = SA_RESTART};
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  action.sa_handler = on_hangup;
  if (lua_toboolean(L, 1)) sigaction(SIGHUP, &action, nullptr);
  return 0;
}

static int system_await_signal(lua_State *L) {
  int64_t wait_ms = luaL_checkinteger(L, 1), until = steady_clock_ms() + wait_ms;
  struct timespec deadline = {until / 1000, until % 1000 * 1000000};
  if (!stop_signal && wait_ms) sem_clockwait(&signal_arrived, CLOCK_MONOTONIC, &deadline);
  if (!stop_signal) return 0;
  lua_pushinteger(L, stop_signal);
  return 1;
}

static int system_forget_interrupt(lua_State *L) {
  if (stop_signal == SIGINT) stop_signal = 0;
  return 0;
}

static int system_take_hangup(lua_State *L) {
  lua_pushboolean(L, hung_up);
  if (lua_toboolean(L, -1)) hung_up = false;
  return 1;
}

static int system_signature(lua_State *L) {
  struct stat status;
  if (stat(luaL_checkstring(L, 1), &status) != 0) return 0;
  int64_t parts[] = {(int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec};
  lua_pushlstring(L, (const char *)parts, sizeof parts);
  return 1;
}

static int system_embedded(lua_State *L) {
  Slice folder = check_slice(L, 1);
  lua_newtable(L);
  for (const EmbeddedFile *file = EMBEDDED_FILES; file->path; file++) {
    if (strncmp(file->path, folder.data, folder.size) != 0) continue;
    push_slice(L, file->content);
    lua_setfield(L, -2, file->path + folder.size);
  }
  return 1;
}

void bind_system(lua_State *L) {
  static const luaL_Reg FUNCTIONS[] = {{"terminal_width", system_terminal_width},
                                       {"real_path", system_real_path},
                                       {"file_kind", system_file_kind},
                                       {"list", system_list},
                                       {"make_directory", system_make_directory},
                                       {"temporary_directory", system_temporary_directory},
                                       {"embedded", system_embedded},
                                       {"user", system_user},
                                       {"signature", system_signature},
                                       {"forget_interrupt", system_forget_interrupt},
                                       {"take_hangup", system_take_hangup},
                                       {"listen", system_listen},
                                       {"catch_signals", system_catch_signals},
                                       {"await_signal", system_await_signal},
                                       {}};
  sem_init(&signal_arrived, 0, 0);
  luaL_newlib(L, FUNCTIONS);
  lua_pushliteral(L, SKALD_VERSION);
  lua_setfield(L, -2, "version");
  provide_module(L, "skald.system");
}
