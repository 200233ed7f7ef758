/* Maps a weights file and checks that it is whole. Compiled code checks that it is the right one.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif

#include "hlocc_runtime.h"

#if defined(__unix__) || defined(__APPLE__)
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "weights_format.h"

static int has_weights_field(const hlocc_context* context) {
  return context != NULL &&
         context->size >= offsetof(hlocc_context, weights_bytes) + sizeof(size_t);
}

/* Null if there is none. */
static const char* find_fault(const char* start, size_t bytes) {
  hlocc_weights_header header;
  hlocc_weights_trailer trailer;
  if (bytes < sizeof header.mark || memcmp(start, HLOCC_WEIGHTS_HEADER_MARK, sizeof header.mark))
    return "it is not a file that hlocc has packed";
  if (bytes < sizeof header + sizeof trailer) return "it is cut short";
  memcpy(&header, start, sizeof header);
  if (header.version != HLOCC_WEIGHTS_VERSION) return "it is in another version of the format";
  const size_t body = bytes - sizeof trailer;
  memcpy(&trailer, start + body, sizeof trailer);
  if (memcmp(trailer.mark, HLOCC_WEIGHTS_TRAILER_MARK, sizeof trailer.mark) ||
      trailer.file_bytes != bytes) {
    return "it is cut short, or has been added to";
  }
  hlocc_weights_sums sums = {{0}};
  hlocc_weights_add(&sums, start, body / HLOCC_WEIGHTS_LINE_BYTES);
  return hlocc_weights_checksum(&sums) == trailer.checksum ? NULL : "it is damaged";
}

/* Null, or why not. */
static const char* map_file(int descriptor, hlocc_context* context) {
  struct stat file;
  if (descriptor < 0 || fstat(descriptor, &file) != 0) return strerror(errno);
  if (!S_ISREG(file.st_mode)) return "it is not a file";
  if (file.st_size == 0) return "it is empty";
  const size_t bytes = (size_t)file.st_size;
  if ((uint64_t)bytes != (uint64_t)file.st_size) return strerror(EFBIG);
  void* const start = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return strerror(errno);
  const char* const fault = find_fault((const char*)start, bytes);
  if (fault != NULL) {
    munmap(start, bytes);
    return fault;
  }
  context->weights = start;
  context->weights_bytes = bytes;
  return NULL;
}

int hlocc_weights_map(hlocc_context* context, const char* path) {
  if (!has_weights_field(context)) return HLOCC_ERROR_CONTEXT;
  /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const char* why = map_file(descriptor, context);
  if (descriptor >= 0) close(descriptor);
  if (why == NULL) return HLOCC_OK;
  if (context->error_message != NULL) {
    snprintf(context->error_message, context->error_message_bytes,
             "cannot use the weights in '%s': %s", path, why);
  }
  return HLOCC_ERROR_WEIGHTS;
}

void hlocc_weights_unmap(hlocc_context* context) {
  if (!has_weights_field(context) || context->weights == NULL) return;
  munmap((void*)context->weights, context->weights_bytes);
  context->weights = NULL;
  context->weights_bytes = 0;
}
#endif
