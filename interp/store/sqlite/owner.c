// See owner.h.
#include "store/sqlite/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static int lock_once(Ownership *ownership) {
  ownership->file = open(ownership->path.data, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (ownership->file < 0) return errno;
  struct stat status;
  int problem = 0;
  if (flock(ownership->file, LOCK_EX | LOCK_NB) != 0 || fstat(ownership->file, &status) != 0)
    problem = errno;
  else if (status.st_nlink == 0) // the last owner removed it between our open and our lock
    problem = ESTALE;
  if (problem) close(ownership->file);
  return problem;
}

int ownership_take(Ownership *ownership, const char *database_path) {
  buffer_printf(&ownership->path, "%s-lock", database_path);
  int problem = lock_once(ownership);
  if (problem == ESTALE) problem = EWOULDBLOCK;
  if (problem) buffer_free(&ownership->path);
  return problem;
}

void ownership_release(Ownership *ownership) {
  if (!ownership->path.data) return;
  unlink(ownership->path.data);
  close(ownership->file);
  buffer_free(&ownership->path);
}
