/* The store behind incremental matching: templates whose bits are permuted into windows. */
#ifndef IX_SORTED_H
#define IX_SORTED_H

#include "base/os.h"
#include "score/shape.h"

enum { IX_SORTED_CODES, IX_SORTED_MASKS };

struct irisdex_sorted {
    ix_shape shape;
    ix_bit_window *windows;
    size_t window_count;
    size_t words;      /* of one sorted template */
    size_t step;       /* the same, padded to whole lines */
    uint32_t *sources; /* for each bit of `step` words, its plane in ix_sort_bits's scratch */
    uint64_t *usable;  /* the mask of a template that has none */

    ix_pages heads[2]; /* first windows, by group, word, then template */
    ix_pages tails[2]; /* the other windows, by template */
    ix_pages live;     /* a byte for each group, a bit for each template */
    size_t groups;
    uint64_t size;
    bool masked;
};

/* The scratch space that ix_sort_bits needs. */
static inline size_t ix_sort_scratch_bytes(const irisdex_sorted *sorted) {
    return 64 * sorted->shape.stride + IX_LINE;
}

/* Permutes `count` padded codes or masks, each into `step` words. */
void ix_sort_bits(const irisdex_sorted *sorted, const ix_kernels *kernel, const uint8_t *rows,
                  size_t count, void *scratch, uint64_t *out);

#endif
