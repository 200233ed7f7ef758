// Stands in for a fault: a process aborts when it makes an argument read-only, as it does before
// compiled code runs between guard pages. That is the only memory that it has filled with 0xff.
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int mprotect(void* start, size_t bytes, int access) {
  const unsigned char* first = start;
  if (access == PROT_READ && bytes > 0 && (first[0] == 0xff || first[bytes - 1] == 0xff)) abort();
  return (int)syscall(SYS_mprotect, start, bytes, access);
}
