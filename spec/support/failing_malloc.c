// Preloaded into a process, it makes one allocation impossibly large, whoever asks for it: number
// $FAULT_AT, counted from 1 and from the first sync, before which nothing can have been
// acknowledged. It then prints "struck".
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NEXT(name)                                                                                 \
  static typeof(name) *next;                                                                       \
  if (!next) next = dlsym(RTLD_NEXT, #name)

static atomic_bool has_synced;
static atomic_long allocations_left;

int fdatasync(int fildes) {
  const char *at = getenv("FAULT_AT");
  if (at && !atomic_exchange(&has_synced, true)) allocations_left = strtol(at, nullptr, 10);
  return (int)syscall(SYS_fdatasync, fildes);
}

static size_t tampered(size_t size) {
  bool strikes = --allocations_left == 0 && write(STDERR_FILENO, "struck\n", 7) > 0;
  return strikes ? SIZE_MAX >> 4 : size;
}

void *malloc(size_t size) {
  NEXT(malloc);
  return next(tampered(size));
}

void *calloc(size_t nmemb, size_t size) {
  NEXT(calloc);
  return next(1, tampered(nmemb * size));
}

void *realloc(void *ptr, size_t size) {
  NEXT(realloc);
  return next(ptr, tampered(size));
}
