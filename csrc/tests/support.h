/* Checks, generated templates, and bit-by-bit answers to hold the library against. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "irisdex.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == IRISDEX_OK)
#define FAILS(status, call) CHECK((call) == (status) && *irisdex_last_error())
#define RUN(test) (begin(#test), test())

_Noreturn void fail(const char *file, int line, const char *condition);
void begin(const char *test);

/* Names the case at hand, for `fail` to print. */
#ifndef _WIN32 /* where GCC does not know %zu */
__attribute__((format(printf, 1, 2)))
#endif
void note(const char *format, ...);

/* Switches to the next kernel that this CPU runs; false after the last. Start with 0. */
bool next_kernel(size_t *position);

/* Zeroed memory of exactly this size, so that a sanitiser sees any overrun. */
void *allocate(size_t count, size_t size);

uint32_t random_below(uint32_t limit);

/* The caller frees the bytes. */
uint8_t *read_file(const char *path, size_t *size);
void write_file(const char *path, const void *bytes, size_t size);

/* ---- Templates ---- */

typedef struct {
    irisdex_templates templates;
    uint8_t *codes, *masks; /* the same bytes, writable */
    uint64_t *ids;
    size_t bytes; /* of one template */
} batch;

int get_bit(const uint8_t *bits, size_t position);
void put_bit(uint8_t *bits, size_t position, int value);

batch blank(uint32_t rows, uint32_t cols, size_t count, bool masked);

/* Independent random bits, even in the padding of each template's last byte. */
batch noise(uint32_t rows, uint32_t cols, size_t count, bool masked);

/* Codes in runs, like those of real eyes, with the ids 1000, 1001 and so on. */
batch eyes(uint32_t rows, uint32_t cols, size_t count, bool masked);

/* Overwrites to[i] with a capture of from[j] that matches it at `shift`, with about `percent`
 * of its bits wrong. */
void recapture(batch *to, size_t i, const batch *from, size_t j, int shift, uint32_t percent);

/* Borrows templates first..first + count - 1. */
irisdex_templates slice(const batch *from, size_t first, size_t count);

void free_batch(batch *templates);

irisdex_index *index_of(const batch *people);

/* ---- Answers ---- */

irisdex_comparison naive_compare(const batch *probes, size_t i, const batch *references, size_t j,
                                 const irisdex_options *options);

bool same_comparison(irisdex_comparison a, irisdex_comparison b);
bool same_results(const irisdex_results *a, const irisdex_results *b);

irisdex_results *search(const irisdex_index *index, const batch *probes,
                        const irisdex_options *options);

/* Checks that a slot holds people[i], bit for bit. */
void check_holds(const irisdex_index *index, uint64_t slot, const batch *people, size_t i);

/* Checks that two indexes answer these probes alike, by every method. */
void check_same_answers(const irisdex_index *a, const irisdex_index *b, const batch *probes);

#endif
