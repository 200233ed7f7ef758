/* Answers a question with SmolLM2: chat smollm.weights vocabulary.bin QUESTION [TOKENS]
   The file TOKENS gets the numbers of the prompt's tokens on one line, and the answer's on another.
 */
#define _POSIX_C_SOURCE 200809L

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "smollm.h"

enum { VOCABULARY = 49152, CONTEXT = 512, CHUNK = 32, LONGEST_WORD = 256, LONGEST_ANSWER = 128 };
enum { START_OF_TURN = 1, END_OF_TURN = 2 };

static struct {
  unsigned char size;
  char bytes[255];
} vocabulary[VOCABULARY];

static int32_t tokens[CONTEXT];
static int token_count;

static void fail(const char* why) {
  fprintf(stderr, "chat: %s\n", why);
  exit(1);
}

static void read_vocabulary(const char* path) {
  FILE* file = fopen(path, "rb");
  for (int i = 0; i < VOCABULARY; ++i) {
    if (!file || !fread(&vocabulary[i].size, 1, 1, file) ||
        !fread(vocabulary[i].bytes, vocabulary[i].size, 1, file)) {
      fail("cannot read the vocabulary");
    }
  }
  fclose(file);
}

/* VOCABULARY if no token has these bytes. */
static int find_token(const char* bytes, int size) {
  int i = 0;
  while (i < VOCABULARY &&
         (vocabulary[i].size != size || memcmp(vocabulary[i].bytes, bytes, size))) {
    ++i;
  }
  return i;
}

static void append(int token) {
  if (token == VOCABULARY) fail("the question has a byte that the vocabulary lacks");
  if (token_count == CONTEXT - LONGEST_ANSWER) fail("the question is too long");
  tokens[token_count++] = token;
}

/* Byte-pair encoding: keep joining the two neighbours that make the token of the lowest number. */
static void encode_word(const char* word, int size) {
  int starts[LONGEST_WORD + 1], pieces = size;
  if (size > LONGEST_WORD) fail("a word of the question is too long");
  for (int i = 0; i <= size; ++i) starts[i] = i;
  for (;;) {
    int best = VOCABULARY, at = 0;
    for (int i = 0; i + 1 < pieces; ++i) {
      const int joined = find_token(word + starts[i], starts[i + 2] - starts[i]);
      if (joined < best) best = joined, at = i;
    }
    if (best == VOCABULARY) break;
    memmove(&starts[at + 1], &starts[at + 2], (--pieces - at) * sizeof(int));
  }
  for (int i = 0; i < pieces; ++i) append(find_token(word + starts[i], starts[i + 1] - starts[i]));
}

typedef enum { LETTER, MARK, SINGLE } Kind;

static Kind kind(unsigned char c) {
  return isalpha(c) || c > 127 ? LETTER : ispunct(c) ? MARK : SINGLE;
}

/* A word is a run of letters or of marks, with the space or apostrophe before it. Digits and other
   blanks stand alone. For plain English text, this is the model's own rule. */
static void encode(const char* text) {
  while (*text) {
    int size = (text[0] == ' ' || text[0] == '\'') && kind(text[1]) != SINGLE ? 2 : 1;
    while (kind(text[size]) != SINGLE && kind(text[size]) == kind(text[size - 1])) ++size;
    encode_word(text, size);
    text += size;
  }
}

/* Without a text, the turn is left for the model to fill. */
static void encode_turn(const char* role, const char* text) {
  append(START_OF_TURN);
  encode(role);
  encode("\n");
  if (!text) return;
  encode(text);
  append(END_OF_TURN);
  encode("\n");
}

static void save_tokens(const char* path, int prompt_size) {
  FILE* file = fopen(path, "w");
  for (int i = 0; file && i < token_count; ++i)
    fprintf(file, "%d%c", (int)tokens[i], i + 1 == prompt_size ? '\n' : ' ');
  if (!file || fclose(file) != 0) fail("cannot write the tokens");
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5) fail("usage: chat smollm.weights vocabulary.bin QUESTION [TOKENS]");
  read_vocabulary(argv[2]);
  encode_turn("system", "You are a helpful AI assistant named SmolLM, trained by Hugging Face");
  encode_turn("user", argv[3]);
  encode_turn("assistant", NULL);
  const int prompt_size = token_count;

  char message[256] = "";
  hlocc_context context = HLOCC_CONTEXT_INIT;
  context.error_message = message;
  context.error_message_bytes = sizeof message;
  if (hlocc_weights_map(&context, argv[1]) != HLOCC_OK) fail(message);
  context.pool = hlocc_pool_create(0);
  if (!context.pool) fail("cannot start threads");
  const size_t for_prefill = smollm_length_32_scratch_bytes(context.pool->workers);
  const size_t for_decode = smollm_length_1_scratch_bytes(context.pool->workers);
  const size_t scratch_bytes = for_prefill > for_decode ? for_prefill : for_decode;
  void* scratch = malloc(scratch_bytes);
  float* cache = calloc(1, smollm_length_1_signature()->arguments[3].shape->bytes);
  if (!scratch || !cache) fail("out of memory");

  /* Prefill. Zeros pad the last chunk, and decoding overwrites what they leave in the cache. That
     was donated, so it can be its own result. */
  int32_t next = 0;
  const double began = seconds();
  for (int32_t start = 0; start < prompt_size; start += CHUNK) {
    const int32_t last = (prompt_size - start < CHUNK ? prompt_size - start : CHUNK) - 1;
    const int status = smollm_length_32(&tokens[start], &start, &last, cache, &next, cache, scratch,
                                        scratch_bytes, &context);
    if (status != HLOCC_OK) fail(*message ? message : hlocc_status_text(status));
  }

  /* Decode. */
  const double prefilled = seconds();
  for (const int32_t last = 0;;) {
    const int32_t start = token_count;
    tokens[token_count++] = next;
    if (next == END_OF_TURN) break;
    fwrite(vocabulary[next].bytes, 1, vocabulary[next].size, stdout);
    fflush(stdout);
    if (token_count == prompt_size + LONGEST_ANSWER) break;
    const int status = smollm_length_1(&tokens[start], &start, &last, cache, &next, cache, scratch,
                                       scratch_bytes, &context);
    if (status != HLOCC_OK) fail(*message ? message : hlocc_status_text(status));
  }
  const int steps = token_count - prompt_size - 1;
  printf("\n\nPrefill: %.0f tokens/s. Decode: %.0f tokens/s.\n", prompt_size / (prefilled - began),
         steps / (seconds() - prefilled));
  if (argc == 5) save_tokens(argv[4], prompt_size);

  hlocc_pool_destroy(context.pool);
  hlocc_weights_unmap(&context);
  free(cache);
  free(scratch);
  return 0;
}
