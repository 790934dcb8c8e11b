/* Fits the cascade to one probe and threshold: which planes vote, and where the cuts lie.
 *
 * The shifts are split into windows. A lattice point votes in a window if the probe's bit there
 * is usable and the same at all the window's shifts, so that one vote serves them all.
 *
 * Cuts assume the least that a match implies: a pair exactly at the threshold, at the worst
 * shift and overlap, whose differing bits lie anywhere. They use nothing about the gallery.
 */
#ifndef IX_PLAN_H
#define IX_PLAN_H

#include "probe.h"
#include "sketch.h"

/* Planes are taken a slab at a time for all windows, so that they stay in the nearest cache. */
#define IX_SLAB_POINTS 512

typedef struct {
    uint32_t windows, points, slabs;
    uint32_t *rows;     /* the probe's row at which each window starts */
    ix_vote *votes;     /* one a window for each slab, then for a second chance */
    uint64_t vote_bits; /* compared for each slot */
    double cost;        /* expected nanoseconds for each slot */

    ix_counter *counters;       /* one a window */
    struct ix_sketch *sketches; /* the probe's, at each shift */
    uint16_t *offsets;
} ix_plan;

/* Free the plan even if this fails. */
irisdex_status ix_plan_init(ix_plan *plan, const ix_probe *probe);
void ix_plan_free(ix_plan *plan);

void ix_plan_make(ix_plan *plan, const ix_layout *layout, ix_probe *probe, double threshold);

#endif
