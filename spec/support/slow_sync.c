// Preloaded into a server by bench/wide.sh, so that each sync takes 5 ms longer.
#include <sys/syscall.h>
#include <unistd.h>

int fdatasync(int fildes) {
  usleep(5000);
  return (int)syscall(SYS_fdatasync, fildes);
}
