// Preloaded into a server to break its disk on demand. While the file $DISK_FAULTS/write exists,
// writes fail as on a full disk; while $DISK_FAULTS/sync exists, syncs fail with an I/O error.
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static bool fails(const char *operation, int error) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", getenv("DISK_FAULTS"), operation);
  if (access(path, F_OK) != 0) return false;
  errno = error;
  return true;
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset) {
  return fails("write", ENOSPC) ? -1 : syscall(SYS_pwrite64, fd, buf, n, offset);
}

int fdatasync(int fildes) {
  return fails("sync", EIO) ? -1 : (int)syscall(SYS_fdatasync, fildes);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  long result = syscall(SYS_clock_gettime, clock, time);
  const char *ahead = getenv("CLOCK_AHEAD");
  if (ahead && clock == CLOCK_REALTIME) time->tv_sec += strtol(ahead, NULL, 10);
  return (int)result;
}
