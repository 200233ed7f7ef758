/* The format of a weights file, for the compiler that writes it and the runtime that maps it.

     header   "hloccwts", the format's version, and zeros               one line
     blocks   each constant as the code reads it, and zeros             whole lines
     trailer  "hloccend", the file's size, its digest and its checksum

   Numbers are little-endian words of 64 bits, and a line is 8 of them. The code has the offsets, so
   there is no directory. The digest says which blocks these are, and the checksum of all the lines
   finds damage. Both come last so that a file can be written in one pass, and so that one that was
   not copied to its end is known. */
#ifndef HLOCC_WEIGHTS_FORMAT_H
#define HLOCC_WEIGHTS_FORMAT_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define HLOCC_WEIGHTS_HEADER_MARK "hloccwts"
#define HLOCC_WEIGHTS_TRAILER_MARK "hloccend"

enum { HLOCC_WEIGHTS_VERSION = 1, HLOCC_WEIGHTS_LINE_WORDS = 8, HLOCC_WEIGHTS_LINE_BYTES = 64 };

typedef struct hlocc_weights_header {
  char mark[8];
  uint64_t version;
  uint64_t zeros[HLOCC_WEIGHTS_LINE_WORDS - 2];
} hlocc_weights_header;

typedef struct hlocc_weights_trailer {
  char mark[8];
  uint64_t file_bytes;
  uint64_t digest[2];
  uint64_t checksum;
} hlocc_weights_trailer;

/* Each word of a line has a sum of its own, so that memory sets the speed. They start at zero. */
typedef struct hlocc_weights_sums {
  uint64_t lanes[HLOCC_WEIGHTS_LINE_WORDS];
} hlocc_weights_sums;

/* One-to-one in each argument, so a change to any one word always shows. */
static inline uint64_t hlocc_weights_mix(uint64_t sum, uint64_t word) {
  sum = (sum ^ word) * UINT64_C(0x9e3779b97f4a7c15);
  return sum ^ (sum >> 29);
}

static inline void hlocc_weights_add(hlocc_weights_sums* sums, const char* lines, size_t count) {
  hlocc_weights_sums local = *sums;
  for (; count > 0; --count) {
    for (int i = 0; i < HLOCC_WEIGHTS_LINE_WORDS; ++i, lines += sizeof(uint64_t)) {
      uint64_t word;
      memcpy(&word, lines, sizeof word);
      local.lanes[i] = hlocc_weights_mix(local.lanes[i], word);
    }
  }
  *sums = local;
}

static inline uint64_t hlocc_weights_checksum(const hlocc_weights_sums* sums) {
  uint64_t sum = 0;
  for (int i = 0; i < HLOCC_WEIGHTS_LINE_WORDS; ++i) sum = hlocc_weights_mix(sum, sums->lanes[i]);
  return sum;
}

#endif /* HLOCC_WEIGHTS_FORMAT_H */
