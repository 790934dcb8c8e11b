/* A probe rolled to every shift, and its exact score against stored templates. */
#ifndef IX_PROBE_H
#define IX_PROBE_H

#include "score/shape.h"

/* Shifts rolled beyond max_shift on each side, for those who look just past the best one. */
#define IX_SPARE_SHIFTS 3

typedef struct {
    const ix_kernels *kernel;
    ix_shape shape;
    uint32_t max_shift, shifts;
    bool plain;
    bool masked;
    bool reversed; /* it stands in for the reference, so its shifts are reported negated */

    /* Row i is shift i - max_shift. IX_SPARE_SHIFTS more lie on each side, and then zeros, so
     * that a tile may start at any shift. */
    ix_rows rolled;
    const uint8_t *all_usable;   /* the mask of a template that has none */
    ix_count (*counts)[IX_TILE]; /* a row for each shift */
    void *memory;
} ix_probe;

/* Allocates for the options' max_shift. Free it even if this fails. */
irisdex_status ix_probe_init(ix_probe *probe, const ix_shape *shape,
                             const irisdex_options *options);
void ix_probe_free(ix_probe *probe);

/* Takes one template, packed or padded. */
void ix_probe_set(ix_probe *probe, ix_rows source);

/* The probe at a shift of up to max_shift + IX_SPARE_SHIFTS each way. It always has a mask. */
static inline ix_rows ix_rolled(const ix_probe *probe, int32_t shift) {
    ptrdiff_t at = ((ptrdiff_t)probe->max_shift + shift) * (ptrdiff_t)probe->shape.stride;
    return (ix_rows){probe->rolled.codes + at, probe->rolled.masks + at};
}

uint32_t ix_usable_bits(ix_probe *probe);

/* About how long one exact comparison takes a usual core, in nanoseconds. For planning. */
double ix_exact_cost(const ix_shape *shape, uint32_t max_shift);

/* A bound that passes every count whose score is at most `threshold`, and few others. */
ix_bound ix_score_bound(const ix_probe *probe, double threshold);

/* Fills `counts` for IX_TILE templates. */
void ix_count_tile(ix_probe *probe, ix_rows tile, ix_coming next);

/* The best shift of one template of the tile that was counted last. */
irisdex_comparison ix_tile_result(const ix_probe *probe, unsigned lane);

/* Whether one template passes `bound` at any of the IX_TILE shifts from row `first` on. */
bool ix_passes_near(ix_probe *probe, ix_rows one, uint32_t first, ix_bound bound, ix_coming next);

irisdex_comparison ix_compare_one(ix_probe *probe, ix_rows one);

#endif
