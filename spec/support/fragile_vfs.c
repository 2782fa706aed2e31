// Preloaded into a process, it puts a VFS under SQLite that fails at one point: $FAULT_AT counts
// the operations of the kind $FAULT, from 1. It then prints "struck".
//
//   power_before, power_after  a sync. What has not been synced is undone, and the process dies
//   power_torn                 the same before a sync, but every other write has reached the disk
//   power_unsynced             as power_after, on a disk that only pretends to sync
//   write, sync, allocation    fail once
#include <signal.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// What one write or truncation has replaced. The latest comes first.
typedef struct Undo {
  sqlite3_file *file;
  sqlite3_int64 old_file_size, offset;
  int size;
  struct Undo *earlier;
  char old[];
} Undo;

static const char *fault;
static atomic_long operations_left;
static sqlite3_vfs *real_vfs, fragile_vfs;
static sqlite3_io_methods real, real_journal, fragile,
    fragile_journal; // they differ in their locks
static sqlite3_mem_methods real_memory;
static Undo *unsynced; // one thread writes at a time

static bool is_fault(const char *kind) {
  return strncmp(fault, kind, strlen(kind)) == 0;
}

static bool strikes(const char *kind) {
  if (!is_fault(kind) || --operations_left != 0) return false;
  fputs("struck\n", stderr);
  return true;
}

static void remember(sqlite3_file *file, sqlite3_int64 offset, int size) {
  Undo *undo = calloc(1, sizeof *undo + (size_t)size);
  if (!undo) abort();
  *undo = (Undo){file, .offset = offset, size, unsynced};
  real.xFileSize(file, &undo->old_file_size);
  real.xRead(file, undo->old, size, offset);
  unsynced = undo;
}

static void forget(sqlite3_file *file) {
  for (Undo **link = &unsynced, *undo; (undo = *link);) {
    if (undo->file != file) {
      link = &undo->earlier;
      continue;
    }
    *link = undo->earlier;
    free(undo);
  }
}

static void lose_power() {
  bool is_torn = is_fault("power_torn"), stays = false;
  for (const Undo *undo = unsynced; undo; undo = undo->earlier) {
    stays = is_torn && !stays;
    if (!stays) real.xWrite(undo->file, undo->old, undo->size, undo->offset);
    if (!is_torn) real.xTruncate(undo->file, undo->old_file_size);
  }
  kill(getpid(), SIGKILL);
}

static int write_file(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset) {
  if (strikes("write")) return SQLITE_IOERR_WRITE;
  remember(file, offset, size);
  return real.xWrite(file, bytes, size, offset);
}

static int truncate_file(sqlite3_file *file, sqlite3_int64 size) {
  sqlite3_int64 old_size;
  real.xFileSize(file, &old_size);
  if (old_size > size) remember(file, size, (int)(old_size - size));
  return real.xTruncate(file, size);
}

static int sync_file(sqlite3_file *file, int flags) {
  if (strikes("sync")) return SQLITE_IOERR_FSYNC;
  bool is_last = strikes("power");
  if (!is_fault("power_unsynced") && (!is_last || is_fault("power_after"))) forget(file);
  if (is_last) lose_power();
  return SQLITE_OK;
}

static int close_file(sqlite3_file *file) {
  forget(file);
  return (file->pMethods == &fragile ? real : real_journal).xClose(file);
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                     int *given) {
  int code = real_vfs->xOpen(real_vfs, name, file, flags, given);
  if (code != SQLITE_OK || !(flags & SQLITE_OPEN_READWRITE)) return code;
  bool is_database = flags & SQLITE_OPEN_MAIN_DB;
  sqlite3_io_methods *methods = is_database ? &fragile : &fragile_journal;
  if (!methods->xClose) {
    *methods = *(is_database ? &real : &real_journal) = *file->pMethods;
    methods->xWrite = write_file;
    methods->xTruncate = truncate_file;
    methods->xSync = sync_file;
    methods->xClose = close_file;
  }
  file->pMethods = methods;
  return code;
}

static void *allocate(int size) {
  return strikes("allocation") ? nullptr : real_memory.xMalloc(size);
}

static void *reallocate(void *block, int size) {
  return strikes("allocation") ? nullptr : real_memory.xRealloc(block, size);
}

[[gnu::constructor]] static void install() {
  const char *at = getenv("FAULT_AT");
  fault = getenv("FAULT");
  if (!fault || !at) return;
  sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real_memory);
  sqlite3_mem_methods memory = real_memory;
  memory.xMalloc = allocate;
  memory.xRealloc = reallocate;
  sqlite3_config(SQLITE_CONFIG_MALLOC, &memory);
  fragile_vfs = *(real_vfs = sqlite3_vfs_find(nullptr));
  fragile_vfs.zName = "fragile";
  fragile_vfs.xOpen = open_file;
  sqlite3_vfs_register(&fragile_vfs, true);
  operations_left = strtol(at, nullptr, 10);
}
