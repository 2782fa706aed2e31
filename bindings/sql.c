// The Lua module skald.sql: SQLite for participants.
//
// A handler gets a database's methods, which run one statement inside a transaction that is not
// theirs to end. Only sql.script, which handlers never see, can begin or end one.
#include "base/clock.h"
#include "bindings.h"

#include <sqlite3.h>

#define DATABASE_CLASS "database"
#define STATEMENT_CLASS "statement"

// Lua's CPU limit cannot interrupt SQLite.
enum { STATEMENT_LIMIT_MS = 10 * 1000, INSTRUCTIONS_PER_CHECK = 10000 };

enum { MAX_KEPT_STATEMENTS = 256 };

// Its user value is a table of prepared statements by their text.
typedef struct {
  sqlite3 *db;
  bool in_script;
  int kept_statements;
  int64_t deadline;

  // For a database in a simulation:
  sqlite3_vfs vfs; // the usual one, but for its clock
  char vfs_name[32];
  int64_t now;
  bool has_read_time;
} Connection;

static int authorize(void *argument, int action, const char *a, const char *b, const char *c,
                     const char *d) {
  bool reserved = action == SQLITE_TRANSACTION || action == SQLITE_SAVEPOINT ||
                  action == SQLITE_ATTACH || action == SQLITE_PRAGMA;
  return reserved && !((Connection *)argument)->in_script ? SQLITE_DENY : SQLITE_OK;
}

static int is_overdue(void *argument) {
  const Connection *connection = argument;
  return !connection->in_script && steady_clock_ms() > connection->deadline;
}

static int raise_sql_error(lua_State *L, const Connection *connection) {
  int code = sqlite3_errcode(connection->db);
  if (code == SQLITE_INTERRUPT)
    return luaL_error(L, "SQL: the statement ran for more than %d s", STATEMENT_LIMIT_MS / 1000);
  if (code == SQLITE_AUTH)
    return luaL_error(L, "SQL: a handler cannot control transactions, attach or use pragmas");
  return luaL_error(L, "SQL: %s", sqlite3_errmsg(connection->db));
}

static void forget_statements(lua_State *L, Connection *connection, int index) {
  lua_newtable(L);
  lua_setiuservalue(L, index, 1);
  connection->kept_statements = 0;
}

// Leaves the statement's userdata on the stack, which keeps it alive.
static sqlite3_stmt *prepare(lua_State *L, Connection *connection, const char *sql) {
  if (connection->kept_statements == MAX_KEPT_STATEMENTS) forget_statements(L, connection, 1);
  lua_getiuservalue(L, 1, 1);
  if (lua_getfield(L, -1, sql) != LUA_TNIL) return *(sqlite3_stmt **)lua_touserdata(L, -1);
  sqlite3_stmt **statement = push_object(L, STATEMENT_CLASS, sizeof(sqlite3_stmt *));
  sqlite3_stmt *second = nullptr;
  const char *rest;
  if (sqlite3_prepare_v2(connection->db, sql, -1, statement, &rest) != SQLITE_OK)
    raise_sql_error(L, connection);
  bool has_more = sqlite3_prepare_v2(connection->db, rest, -1, &second, nullptr) || second;
  sqlite3_finalize(second);
  if (!*statement || has_more) luaL_error(L, "SQL: expected exactly one statement");
  lua_pushvalue(L, -1);
  lua_setfield(L, -4, sql);
  connection->kept_statements++;
  return *statement;
}

static void bind_argument(lua_State *L, sqlite3_stmt *statement, int number, int index) {
  int type = lua_type(L, index);
  if (type == LUA_TNIL || type == LUA_TLIGHTUSERDATA) {
    sqlite3_bind_null(statement, number);
  } else if (type == LUA_TBOOLEAN) {
    sqlite3_bind_int(statement, number, lua_toboolean(L, index));
  } else if (lua_isinteger(L, index)) {
    sqlite3_bind_int64(statement, number, lua_tointeger(L, index));
  } else if (type == LUA_TNUMBER) {
    sqlite3_bind_double(statement, number, lua_tonumber(L, index));
  } else if (type == LUA_TSTRING) {
    Slice text = check_slice(L, index);
    sqlite3_bind_text64(statement, number, text.data, text.size, SQLITE_STATIC, SQLITE_UTF8);
  } else {
    luaL_error(L, "SQL: parameter %d is a %s, which SQLite cannot hold", number,
               luaL_typename(L, index));
  }
}

// For a method called as db:method(sql, ...).
static sqlite3_stmt *begin_statement(lua_State *L, Connection *connection) {
  const char *sql = luaL_checkstring(L, 2);
  int given = lua_gettop(L) - 2;
  if (sqlite3_get_autocommit(connection->db)) luaL_error(L, "SQL: the transaction has ended");
  sqlite3_stmt *statement = prepare(L, connection, sql);
  sqlite3_reset(statement); // a Lua error may have left it running
  int wanted = sqlite3_bind_parameter_count(statement);
  if (given != wanted) luaL_error(L, "SQL: the statement takes %d values, not %d", wanted, given);
  for (int number = 1; number <= given; number++) bind_argument(L, statement, number, number + 2);
  connection->deadline = steady_clock_ms() + STATEMENT_LIMIT_MS;
  return statement;
}

static bool next_row(lua_State *L, const Connection *connection, sqlite3_stmt *statement) {
  if (sqlite3_step(statement) == SQLITE_ROW) return true;
  if (sqlite3_reset(statement) != SQLITE_OK) raise_sql_error(L, connection);
  return false;
}

static void push_column(lua_State *L, sqlite3_stmt *statement, int column) {
  switch (sqlite3_column_type(statement, column)) {
  case SQLITE_NULL: lua_pushnil(L); break;
  case SQLITE_INTEGER: lua_pushinteger(L, sqlite3_column_int64(statement, column)); break;
  case SQLITE_FLOAT: lua_pushnumber(L, sqlite3_column_double(statement, column)); break;
  default: {
    const char *bytes = sqlite3_column_blob(statement, column);
    lua_pushlstring(L, bytes, (size_t)sqlite3_column_bytes(statement, column));
  }
  }
}

static void push_row(lua_State *L, sqlite3_stmt *statement) {
  int count = sqlite3_column_count(statement);
  lua_createtable(L, 0, count);
  for (int column = 0; column < count; column++) {
    push_column(L, statement, column);
    lua_setfield(L, -2, sqlite3_column_name(statement, column));
  }
}

static int database_run(lua_State *L) {
  Connection *connection = luaL_checkudata(L, 1, DATABASE_CLASS);
  sqlite3_stmt *statement = begin_statement(L, connection);
  int64_t before = sqlite3_total_changes64(connection->db);
  while (next_row(L, connection, statement)) continue;
  // sqlite3_changes alone would repeat an earlier count after a statement that writes no rows.
  bool changed = sqlite3_total_changes64(connection->db) != before;
  lua_pushinteger(L, changed ? sqlite3_changes64(connection->db) : 0);
  return 1;
}

static int database_rows(lua_State *L) {
  Connection *connection = luaL_checkudata(L, 1, DATABASE_CLASS);
  sqlite3_stmt *statement = begin_statement(L, connection);
  lua_newtable(L);
  luaL_setmetatable(L, ARRAY_CLASS);
  for (lua_Integer count = 1; next_row(L, connection, statement); count++) {
    push_row(L, statement);
    lua_rawseti(L, -2, count);
  }
  return 1;
}

static int database_row(lua_State *L) {
  Connection *connection = luaL_checkudata(L, 1, DATABASE_CLASS);
  sqlite3_stmt *statement = begin_statement(L, connection);
  if (next_row(L, connection, statement))
    push_row(L, statement);
  else
    lua_pushnil(L);
  if (sqlite3_reset(statement) != SQLITE_OK) raise_sql_error(L, connection);
  return 1;
}

static int database_free(lua_State *L) {
  Connection *connection = lua_touserdata(L, 1);
  sqlite3_close_v2(connection->db);
  if (connection->vfs.zName) sqlite3_vfs_unregister(&connection->vfs);
  return 0;
}

static int statement_free(lua_State *L) {
  sqlite3_finalize(*(sqlite3_stmt **)lua_touserdata(L, 1));
  return 0;
}

static int tell_virtual_time(sqlite3_vfs *vfs, sqlite3_int64 *julian_ms) {
  static const int64_t UNIX_EPOCH = 210866760000000;
  Connection *connection = CONTAINER_OF(vfs, Connection, vfs);
  connection->has_read_time = true;
  *julian_ms = UNIX_EPOCH + connection->now;
  return SQLITE_OK;
}

static const char *register_virtual_time(Connection *connection) {
  snprintf(connection->vfs_name, sizeof connection->vfs_name, "%p", (void *)connection);
  connection->vfs = *sqlite3_vfs_find(nullptr);
  connection->vfs.zName = connection->vfs_name;
  connection->vfs.xCurrentTimeInt64 = tell_virtual_time;
  sqlite3_vfs_register(&connection->vfs, false);
  return connection->vfs_name;
}

static int sql_set_time(lua_State *L) {
  Connection *connection = luaL_checkudata(L, 1, DATABASE_CLASS);
  connection->now = luaL_checkinteger(L, 2);
  connection->has_read_time = false;
  return 0;
}

static int sql_has_read_time(lua_State *L) {
  const Connection *connection = luaL_checkudata(L, 1, DATABASE_CLASS);
  lua_pushboolean(L, connection->has_read_time);
  return 1;
}

static int sql_open(lua_State *L) {
  const char *path = luaL_checkstring(L, 1);
  bool is_simulated = lua_toboolean(L, 2);
  Connection *connection = push_object(L, DATABASE_CLASS, sizeof *connection);
  forget_statements(L, connection, lua_gettop(L));
  int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
  const char *vfs = is_simulated ? register_virtual_time(connection) : nullptr;
  if (sqlite3_open_v2(path, &connection->db, flags, vfs)) return raise_sql_error(L, connection);
  sqlite3_busy_timeout(connection->db, 5000);
  sqlite3_set_authorizer(connection->db, authorize, connection);
  sqlite3_progress_handler(connection->db, INSTRUCTIONS_PER_CHECK, is_overdue, connection);
  return 1;
}

static int sql_script(lua_State *L) {
  Connection *connection = luaL_checkudata(L, 1, DATABASE_CLASS);
  const char *script = luaL_checkstring(L, 2);
  connection->in_script = true;
  int code = sqlite3_exec(connection->db, script, nullptr, nullptr, nullptr);
  connection->in_script = false;
  return code == SQLITE_OK ? 0 : raise_sql_error(L, connection);
}

static int sql_abort(lua_State *L) {
  Connection *connection = luaL_checkudata(L, 1, DATABASE_CLASS);
  for (sqlite3_stmt *each = nullptr; (each = sqlite3_next_stmt(connection->db, each));)
    sqlite3_reset(each);
  bool is_open = !sqlite3_get_autocommit(connection->db);
  if (is_open) sql_script(L);
  lua_pushboolean(L, is_open);
  return 1;
}

static int sql_has_written(lua_State *L) {
  const Connection *connection = luaL_checkudata(L, 1, DATABASE_CLASS);
  lua_pushboolean(L, sqlite3_txn_state(connection->db, "main") == SQLITE_TXN_WRITE);
  return 1;
}

static int sql_changes(lua_State *L) {
  const Connection *connection = luaL_checkudata(L, 1, DATABASE_CLASS);
  lua_pushinteger(L, sqlite3_total_changes64(connection->db));
  return 1;
}

void bind_sql(lua_State *L) {
  static const luaL_Reg DATABASE[] = {{"run", database_run},
                                      {"rows", database_rows},
                                      {"row", database_row},
                                      {"__gc", database_free},
                                      {}};
  static const luaL_Reg STATEMENT[] = {{"__gc", statement_free}, {}};
  static const luaL_Reg FUNCTIONS[] = {{"open", sql_open},
                                       {"script", sql_script},
                                       {"abort", sql_abort},
                                       {"has_written", sql_has_written},
                                       {"changes", sql_changes},
                                       {"set_time", sql_set_time},
                                       {"has_read_time", sql_has_read_time},
                                       {}};
  define_class(L, DATABASE_CLASS, DATABASE);
  define_class(L, STATEMENT_CLASS, STATEMENT);
  luaL_newlib(L, FUNCTIONS);
  provide_module(L, "skald.sql");
}
