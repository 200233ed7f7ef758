/* The limits that a container sets through Linux's control groups. The affinity mask and the
   machine's memory know nothing of them: under `docker --cpus=2` a process still sees every core.

   /proc/self/cgroup names the process's group in each hierarchy, and /proc/self/mountinfo says
   where the hierarchy, or the part of it that a container may see, is mounted. Each group on the
   way up from there may have a limit, and the least counts.

   This is C, and all in a header, because the thread pool of compiled modules uses it too. It needs
   _GNU_SOURCE. */
#ifndef HLOCC_CGROUP_H
#define HLOCC_CGROUP_H

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* NOLINTBEGIN(modernize-use-nullptr) */

enum { HLOCC_CGROUP_PATH_BYTES = 4096 };

/* The limit of the one group in `folder`, in a hierarchy of version 1 or 2. HUGE_VAL for none. */
typedef double (*hlocc_cgroup_reader)(const char* folder, int version);

/* Word `index` of a file, if that is a positive number. "No limit" is written `max` or -1. */
static inline double hlocc_cgroup_number(const char* folder, const char* name, int index) {
  char path[2 * HLOCC_CGROUP_PATH_BYTES], words[2][32] = {"", ""};
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE* file = fopen(path, "re");
  if (file == NULL) return HUGE_VAL;
  const int count = fscanf(file, "%31s %31s", words[0], words[1]);
  fclose(file);
  const long long number = count > index ? strtoll(words[index], NULL, 10) : 0;
  return number > 0 ? (double)number : HUGE_VAL;
}

static inline int hlocc_cgroup_lists(const char* list, const char* word) {
  for (size_t length; *list != '\0'; list += length + (list[length] == ',')) {
    length = strcspn(list, ",");
    if (length == strlen(word) && strncmp(list, word, length) == 0) return 1;
  }
  return 0;
}

/* The next field of a line of mountinfo, which writes a space or a backslash in octal: \040. */
static inline char* hlocc_cgroup_field(char** rest) {
  char* const field = *rest;
  char *from = field, *to = field;
  for (; *from != '\0' && *from != ' ' && *from != '\n'; ++to) {
    const int is_escape = *from == '\\' && strspn(from + 1, "01234567") >= 3;
    *to = (char)(is_escape ? (from[1] - '0') * 64 + (from[2] - '0') * 8 + from[3] - '0' : *from);
    from += is_escape ? 4 : 1;
  }
  *rest = from + (*from != '\0');
  *to = '\0';
  return field;
}

/* The least limit from `group` up, if this line of mountinfo shows the group. */
static inline double hlocc_cgroup_limit_in(char* mount, const char* controller, int version,
                                           const char* group, hlocc_cgroup_reader reader) {
  char* details = strstr(mount, " - ");
  if (details == NULL) return HUGE_VAL;
  details += 3;
  if (strcmp(hlocc_cgroup_field(&details), version == 1 ? "cgroup" : "cgroup2") != 0) {
    return HUGE_VAL;
  }
  hlocc_cgroup_field(&details);
  if (version == 1 && !hlocc_cgroup_lists(hlocc_cgroup_field(&details), controller)) {
    return HUGE_VAL;
  }
  for (int i = 0; i < 3; ++i) hlocc_cgroup_field(&mount);
  const char* top = hlocc_cgroup_field(&mount);
  const char* place = hlocc_cgroup_field(&mount);
  const size_t hidden = strcmp(top, "/") == 0 ? 0 : strlen(top);
  if (strncmp(group, top, hidden) != 0 || (group[hidden] != '/' && group[hidden] != '\0')) {
    return HUGE_VAL;
  }
  char folder[HLOCC_CGROUP_PATH_BYTES];
  if (snprintf(folder, sizeof folder, "%s%s", place, group + hidden) >= (int)sizeof folder) {
    return HUGE_VAL;
  }
  for (double least = HUGE_VAL;;) {
    const double limit = reader(folder, version);
    if (limit < least) least = limit;
    char* last = strrchr(folder + strlen(place), '/');
    if (last == NULL) return least;
    *last = '\0';
  }
}

/* The least limit of a controller on this process, or HUGE_VAL. */
static inline double hlocc_cgroup_limit(const char* controller, hlocc_cgroup_reader reader) {
  double least = HUGE_VAL;
  char *line = NULL, *mount = NULL;
  size_t line_bytes = 0, mount_bytes = 0;
  FILE* groups = fopen("/proc/self/cgroup", "re");
  if (groups == NULL) return least;
  while (getline(&line, &line_bytes, groups) > 0) { /* As in 4:cpu,cpuacct:/group or 0::/group. */
    char* controllers = strchr(line, ':');
    char* group = controllers == NULL ? NULL : strchr(++controllers, ':');
    if (group == NULL) continue;
    *group++ = '\0';
    group[strcspn(group, "\n")] = '\0';
    const int version = *controllers == '\0' ? 2 : 1;
    if (version == 1 && !hlocc_cgroup_lists(controllers, controller)) continue;
    FILE* mounts = fopen("/proc/self/mountinfo", "re");
    if (mounts == NULL) break;
    while (getline(&mount, &mount_bytes, mounts) > 0) {
      const double limit = hlocc_cgroup_limit_in(mount, controller, version, group, reader);
      if (limit < least) least = limit;
    }
    fclose(mounts);
  }
  fclose(groups);
  free(line);
  free(mount);
  return least;
}

static inline double hlocc_cgroup_cores(const char* folder, int version) {
  const double quota =
      hlocc_cgroup_number(folder, version == 1 ? "cpu.cfs_quota_us" : "cpu.max", 0);
  if (quota == HUGE_VAL) return quota;
  const double period = version == 1 ? hlocc_cgroup_number(folder, "cpu.cfs_period_us", 0)
                                     : hlocc_cgroup_number(folder, "cpu.max", 1);
  return period == HUGE_VAL ? period : quota / period;
}

/* The cores of the affinity mask, or the CPU quota rounded up if that is less. */
static inline int hlocc_available_cores(void) {
  long cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
#endif
  if (cores <= 1) return 1;
  const double quota = hlocc_cgroup_limit("cpu", hlocc_cgroup_cores);
  if (quota >= (double)cores) return (int)cores;
  return (int)quota + ((int)quota < quota);
}

/* NOLINTEND(modernize-use-nullptr) */

#endif /* HLOCC_CGROUP_H */
