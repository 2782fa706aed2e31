// Preloaded into a server to break its system on demand, by files in the folder $FAULTS:
//   write  writes fail as on a full disk
//   sync   syncs fail with an I/O error
//   clock  the wall clock is ahead by the seconds that it holds
// Looking up the name slow.invalid takes a minute, and asks nobody.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static bool read_fault(const char *name, long *number) {
  char path[PATH_MAX], text[32] = {};
  snprintf(path, sizeof path, "%s/%s", getenv("FAULTS"), name);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  if (number && read(file, text, sizeof text - 1) > 0) *number = strtol(text, nullptr, 10);
  close(file);
  return true;
}

static bool fails(const char *operation, int error) {
  bool is_broken = read_fault(operation, nullptr);
  errno = error;
  return is_broken;
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset) {
  return fails("write", ENOSPC) ? -1 : syscall(SYS_pwrite64, fd, buf, n, offset);
}

int fdatasync(int fildes) {
  return fails("sync", EIO) ? -1 : (int)syscall(SYS_fdatasync, fildes);
}

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
  long ahead = 0;
  int before = errno;
  if (clock_id == CLOCK_REALTIME) read_fault("clock", &ahead);
  errno = before;
  long result = syscall(SYS_clock_gettime, clock_id, tp);
  tp->tv_sec += ahead;
  return (int)result;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai) {
  typeof(getaddrinfo) *look_up = dlsym(RTLD_NEXT, "getaddrinfo");
  if (!name || strcmp(name, "slow.invalid") != 0) return look_up(name, service, req, pai);
  sleep(60);
  return EAI_AGAIN;
}
