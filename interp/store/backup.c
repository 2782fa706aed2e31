// See copies.h.
#include "store/copies.h"
#include "store/statements.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

static bool sync_path(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  bool synced = file >= 0 && fsync(file) == 0;
  if (file >= 0) close(file);
  return synced;
}

static bool put_in_place(const char *draft, char *path) {
  return sync_path(draft) && link(draft, path) == 0 && sync_path(dirname(path));
}

bool back_up_file(const char *from, const char *to, Buffer *error) {
  Database *database = database_open(from, DATABASE_READ_ONLY, error);
  if (!database) return false;
  Buffer draft = {}, target = {};
  buffer_printf(&draft, "%s.partial-XXXXXX", to);
  buffer_add_text(&target, to);
  int file = mkostemp(draft.data, O_CLOEXEC);
  if (file >= 0) {
    close(file);
    sql_run(database, "vacuum into ?", VALUES(TEXT(buffer_slice(&draft))));
  }
  bool is_made = file >= 0 && !database->failure && put_in_place(draft.data, target.data);
  if (!is_made) buffer_add_text(error, database->failure ? database->error.data : strerror(errno));
  if (file >= 0) unlink(draft.data);
  buffer_free(&draft);
  buffer_free(&target);
  database_close(database);
  return is_made;
}
