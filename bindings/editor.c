// The Lua module skald.editor: reads lines from standard input, with libedit if that is a terminal.
// While it waits it keeps calling Lua, so that the REPL can reload and notice Ctrl-C. Those calls
// are protected, since an error must not unwind through libedit.
#include "base/log.h"
#include "bindings.h"

#include <histedit.h>
#include <locale.h>
#include <poll.h>
#include <unistd.h>
#include <wchar.h>

#define EDITOR_CLASS "editor"

enum { IDLE_MS = 40, HISTORY_SIZE = 1000 };

// Its user value is the table that it was opened with.
typedef struct {
  EditLine *line; // null unless both input and output are a terminal
  History *history;
  const char *history_file, *prompt;
  lua_State *L; // of the method that is running, which has the userdata at index 1
  bool stopped;
  unsigned logged; // lines, when the prompt was last drawn
  char input[4096];
  size_t input_at, input_size;
} Editor;

static Editor *editor_of(EditLine *line) {
  Editor *editor;
  el_get(line, EL_CLIENTDATA, &editor);
  return editor;
}

// Leaves two results on the stack.
static void call_option(const Editor *editor, const char *name, Slice argument) {
  lua_State *L = editor->L;
  lua_getiuservalue(L, 1, 1);
  lua_getfield(L, -1, name);
  lua_remove(L, -2);
  push_slice(L, argument);
  if (lua_pcall(L, 1, 2, 0) == LUA_OK) return;
  fprintf(stderr, "\nskald: %s\n", lua_isstring(L, -1) ? lua_tostring(L, -1) : name);
  lua_pop(L, 1);
  lua_settop(L, lua_gettop(L) + 2);
}

static void be_idle(Editor *editor) {
  call_option(editor, "idle", ABSENT);
  editor->stopped = lua_toboolean(editor->L, -2);
  if (editor->line && editor->logged != log_count()) el_set(editor->line, EL_REFRESH);
  editor->logged = log_count();
  lua_pop(editor->L, 2);
}

// False at the end of the input, or when `idle` says to stop.
static bool read_byte(Editor *editor, char *byte) {
  while (editor->input_at == editor->input_size) {
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, IDLE_MS) <= 0) {
      be_idle(editor);
      if (editor->stopped) return false;
      continue;
    }
    ssize_t size = read(STDIN_FILENO, editor->input, sizeof editor->input);
    if (size <= 0) return false;
    editor->input_at = 0;
    editor->input_size = (size_t)size;
  }
  *byte = editor->input[editor->input_at++];
  return true;
}

static int read_character(EditLine *line, wchar_t *character) {
  mbstate_t state = {};
  for (char byte; read_byte(editor_of(line), &byte);) {
    size_t result = mbrtowc(character, &byte, 1, &state);
    if (result == (size_t)-1) state = (mbstate_t){}; // not UTF-8, so pass over it
    if (result < (size_t)-2) return 1;
  }
  return 0;
}

static char *give_prompt(EditLine *line) {
  return (char *)editor_of(line)->prompt;
}

static unsigned char complete(EditLine *line, int key) {
  const Editor *editor = editor_of(line);
  const LineInfo *info = el_line(line);
  // With more input waiting, it is a pasted tab.
  if (editor->input_at < editor->input_size)
    return el_insertstr(line, "  ") ? CC_ERROR : CC_REFRESH;
  call_option(editor, "complete", (Slice){info->buffer, (size_t)(info->cursor - info->buffer)});
  const char *insertion = lua_tostring(editor->L, -2), *listing = lua_tostring(editor->L, -1);
  if (insertion && *insertion) el_insertstr(line, insertion);
  if (listing) printf("\n%s\n", listing);
  lua_pop(editor->L, 2);
  return listing ? CC_REDISPLAY : CC_REFRESH;
}

static bool read_plainly(Editor *editor, luaL_Buffer *text) {
  char byte = 0;
  while (byte != '\n' && read_byte(editor, &byte)) luaL_addchar(text, byte);
  return luaL_bufflen(text) > 0;
}

static int editor_read(lua_State *L) {
  Editor *editor = luaL_checkudata(L, 1, EDITOR_CLASS);
  editor->L = L;
  editor->prompt = luaL_checkstring(L, 2);
  editor->stopped = false;
  editor->logged = log_count();
  bool has_line;
  if (editor->line) {
    int count;
    el_set(editor->line, EL_PREP_TERM, 1); // or a key that follows the prompt at once is cooked
    has_line = lua_pushstring(L, el_gets(editor->line, &count)) != nullptr;
  } else {
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    has_line = read_plainly(editor, &text);
    luaL_pushresult(&text);
  }
  if (has_line && !editor->stopped) return 1;
  lua_pushnil(L);
  lua_pushboolean(L, editor->stopped);
  return 2;
}

static int editor_remember(lua_State *L) {
  Editor *editor = luaL_checkudata(L, 1, EDITOR_CLASS);
  HistEvent event;
  if (!editor->line) return 0;
  history(editor->history, &event, H_ENTER, luaL_checkstring(L, 2));
  if (editor->history_file) history(editor->history, &event, H_SAVE, editor->history_file);
  return 0;
}

static int editor_close(lua_State *L) {
  Editor *editor = luaL_checkudata(L, 1, EDITOR_CLASS);
  if (!editor->line) return 0;
  el_end(editor->line);
  history_end(editor->history);
  editor->line = nullptr;
  return 0;
}

static void start_editing(Editor *editor) {
  setlocale(LC_CTYPE, "C.UTF-8"); // only this category, since Lua's string order follows another
  HistEvent event;
  editor->history = must(history_init());
  history(editor->history, &event, H_SETSIZE, HISTORY_SIZE);
  history(editor->history, &event, H_SETUNIQUE, 1);
  if (editor->history_file) history(editor->history, &event, H_LOAD, editor->history_file);
  EditLine *line = editor->line = must(el_init("skald", stdin, stdout, stderr));
  el_set(line, EL_CLIENTDATA, editor);
  el_set(line, EL_EDITOR, "emacs");
  el_set(line, EL_PROMPT, give_prompt);
  el_set(line, EL_HIST, history, editor->history);
  el_set(line, EL_GETCFN, read_character);
  el_set(line, EL_ADDFN, "complete", "Complete a name", complete);
  el_set(line, EL_BIND, "^I", "complete", nullptr);
  el_set(line, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_set(line, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(line, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
}

static int editor_open(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  Editor *editor = push_object(L, EDITOR_CLASS, sizeof *editor);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  editor->history_file = slice_field(L, 1, "history").data;
  if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) start_editing(editor);
  return 1;
}

void bind_editor(lua_State *L) {
  static const luaL_Reg METHODS[] = {{"read", editor_read},
                                     {"remember", editor_remember},
                                     {"__close", editor_close},
                                     {"__gc", editor_close},
                                     {}};
  static const luaL_Reg FUNCTIONS[] = {{"open", editor_open}, {}};
  define_class(L, EDITOR_CLASS, METHODS);
  luaL_newlib(L, FUNCTIONS);
  provide_module(L, "skald.editor");
}
