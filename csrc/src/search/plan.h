/* Fits the cascade to one probe and threshold: which planes vote, and where the cuts lie.
 *
 * The shifts are split into windows. A lattice point votes in a window if the probe's bit there
 * is usable and the same at all the window's shifts, so that one vote serves them all.
 */
#ifndef IX_PLAN_H
#define IX_PLAN_H

#include "index/sketch.h"
#include "score/probe.h"
#include "search/cuts.h"

/* Planes are taken a slab at a time for all windows, so that they stay in the nearest cache. */
#define IX_SLAB_POINTS 512

#define IX_QUEUE 16
#define IX_OVERHANG 1

typedef struct {
    uint32_t first, shifts; /* the probe's rows */

    /* A winner's counter, half its tail's lead and some weight for each of these mask points
     * that it hides must reach the cut of one of the chances. */
    uint64_t mask_points;
    float weights[IX_CHANCES], cuts[IX_CHANCES];

    /* Winners whose tails are being loaded. */
    uint32_t queued;
    uint16_t counts[IX_QUEUE];
    uint64_t slots[IX_QUEUE];
} ix_shift_window;

typedef struct {
    uint32_t window_count, points, slabs;
    ix_shift_window *windows;
    ix_counter *counters;  /* one a window */
    ix_vote *votes;        /* one a window for each slab, then for the second chance */
    ix_rows tails;         /* the probe's, a line for each of `sketches` */
    uint64_t vote_bits;    /* compared for each slot */
    double cost;           /* expected nanoseconds for each slot */
    double most_finalists; /* for each slot, that take less time than the exact scan */

    struct ix_sketch *sketches; /* the probe's, at each shift and in its overhang */
    uint16_t *offsets;
} ix_plan;

/* Free the plan even if this fails. */
irisdex_status ix_plan_init(ix_plan *plan, const ix_probe *probe);
void ix_plan_free(ix_plan *plan);

void ix_plan_make(ix_plan *plan, const ix_layout *layout, ix_probe *probe, double threshold);

#endif
