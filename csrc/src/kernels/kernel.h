/* The inner loops, as one table for each instruction set. All tables give the same results. */
#ifndef IX_KERNEL_H
#define IX_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#include "../status.h"
#include "paper_kernels.h"

#define IX_LINE 64 /* bytes; kernels work on whole lines */
#define IX_WORDS 8 /* 64-bit words in a line */
#define IX_TILE 8  /* templates compared at once */

/* Consecutive templates, each padded with zeros to whole lines. No masks: NULL. */
typedef struct {
    const uint8_t *codes, *masks;
} ix_rows;

typedef struct {
    uint32_t differing, overlap;
} ix_count;

/* A count passes if c * |c| >= n * (linear + square * n), with n the overlap and c the agreeing
 * bits less the differing. That is a test of either score without a root or a division. */
typedef struct {
    float linear, square;
} ix_bound;

/* A vote among planes: a slot gets one for each 0 in the first `zeros` and each 1 in the
 * next `ones`, and passes with `cut` or more. Both counts are multiples of 8. */
typedef struct {
    const uint16_t *offsets; /* of the planes in their block, in bytes */
    uint16_t zeros, ones, cut;
} ix_vote;

/* A stored sketch, and a probe's sketches at `shifts` (at most IX_TILE) consecutive shifts.
 * A sketch is a line of code bits and a line of mask bits. */
typedef struct {
    const uint8_t *stored, *probe;
    uint32_t shifts, tag;
} ix_sketch_pair;

typedef struct ix_kernels {
    const char *name;

    /* Compares each of `count` templates with the IX_TILE templates of `tile`, which may have
     * masks only if `each` has. Meanwhile prefetches the tile `next`, unless that is NULL. */
    void (*count)(ix_rows each, size_t count, ix_rows tile, size_t stride, uint32_t bits,
                  ix_rows next, ix_count (*out)[IX_TILE]);

    /* Bit i is set if column i passes in any of the rows. */
    unsigned (*sift)(const ix_count (*rows)[IX_TILE], size_t count, ix_bound bound);

    /* Holds each vote for a block's 512 slots, and prefetches `ahead` lines from `next`. */
    void (*vote)(const uint8_t *block, const ix_vote *votes, size_t count, const uint8_t *next,
                 size_t ahead, uint64_t (*passed)[IX_WORDS]);

    /* Keeps, in order, the pairs that pass at any of their shifts. Returns how many. */
    size_t (*sift_sketches)(ix_sketch_pair *pairs, size_t count, ix_bound bound);

    /* Eight 64 x 64 bit matrices at once: bit i of [j][w] swaps with bit j of [i][w]. */
    void (*transpose)(uint64_t matrix[64][IX_WORDS]);

    /* Finds accidental damage to whole lines. Part of the stored format. */
    uint64_t (*checksum)(const uint8_t *data, size_t bytes);

    /* Compares bit i of `one` with bit i + lag of `other`. Both have `bits` bits, masks, and
     * zeros after them for two lines beyond the last. */
    ix_count (*count_lagged)(ix_rows one, ix_rows other, uint32_t lag, uint32_t bits);

    ix_paper_kernels papers;
} ix_kernels;

/* The table in use, or NULL, with the error set, if IRISDEX_KERNEL names a wrong one. */
const ix_kernels *ix_kernel(void);

#endif
