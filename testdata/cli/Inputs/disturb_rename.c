/* Preloaded into hlocc, this disturbs the moment at which a header is put in place, as the variable
   DISTURB says: `fail`, `kill` (hlocc's whole process group), or `linger`. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pid_t group;

__attribute__((constructor)) static void start_group(void) {
  setpgid(0, 0);
  group = getpid();
}

int rename(const char* from, const char* to) {
  const char* how = strcmp(strrchr(to, '.'), ".h") == 0 ? getenv("DISTURB") : "";
  if (strcmp(how, "fail") == 0) {
    errno = EIO;
    return -1;
  }
  if (strcmp(how, "kill") == 0) kill(-group, SIGKILL);
  if (strcmp(how, "linger") == 0) {
    close(open("../lingering", O_WRONLY));
    sleep(1);
  }
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
