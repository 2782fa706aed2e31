// See log.h.
#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// There is one standard error, whatever else there are many of.
static atomic_uint lines_logged;
static atomic_bool uses_json;

unsigned log_count() {
  return lines_logged;
}

void log_use_json(bool wanted) {
  uses_json = wanted;
}

static void add_if_present(Buffer *json, const char *name, Slice text) {
  if (text.data) json_add_string_member(json, name, text);
}

static void add_as_json(Buffer *line, const char *level, LogSubject subject, Slice message) {
  Buffer json = {};
  buffer_add_char(&json, '{');
  json_add_time_member(&json, "time", wall_clock_ms());
  json_add_string_member(&json, "level", slice_of(level));
  json_add_string_member(&json, "message", message);
  add_if_present(&json, "alert", subject.alert);
  add_if_present(&json, "saga", subject.saga);
  add_if_present(&json, "run", subject.run);
  add_if_present(&json, "step", subject.step);
  buffer_add_char(&json, '}');
  json_add_printable(line, buffer_slice(&json));
  buffer_free(&json);
}

static bool is_set(const char *variable, const char *to) {
  const char *value = getenv(variable);
  return value && (to ? strcmp(value, to) == 0 : *value);
}

static void add_as_text(Buffer *line, const char *level, Slice message) {
  enum { GREEN = 32, YELLOW = 33, RED = 31 };
  TimeText time = time_format(wall_clock_ms());
  bool is_terminal = isatty(STDERR_FILENO) && !is_set("TERM", "dumb");
  if (is_terminal) buffer_add_text(line, "\r\033[K"); // a prompt or a spinner
  int colour = *level == 'I' ? GREEN : *level == 'W' ? YELLOW : RED;
  if (is_terminal && !is_set("NO_COLOR", nullptr))
    buffer_printf(line, "\033[2m%s\033[0m \033[%dm%-5s\033[0m ", time.text, colour, level);
  else
    buffer_printf(line, "%s %-5s ", time.text, level);
  text_add_printable(line, message);
}

void log_about(const char *level, LogSubject subject, const char *format, ...) {
  Buffer message = {}, line = {};
  va_list arguments;
  va_start(arguments, format);
  buffer_vprintf(&message, format, arguments);
  va_end(arguments);
  if (uses_json)
    add_as_json(&line, level, subject, buffer_slice(&message));
  else
    add_as_text(&line, level, buffer_slice(&message));
  buffer_add_char(&line, '\n');
  fwrite(line.data, 1, line.size, stderr);
  lines_logged++;
  buffer_free(&message);
  buffer_free(&line);
}
