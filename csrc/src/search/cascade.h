/* The cascade: compares a few bits of every template, and all the bits of a few.
 *
 * Terms
 *   sketch     a template's bits at some fixed points (index/sketch.h)
 *   plane      one point of a block's 512 sketches, so that one instruction serves them all
 *   tail       the points that are not in planes, stored together for each template
 *   window     a run of neighbouring shifts
 *   steady     a point at which the probe is usable and the same at all shifts of a window
 *   vote       for one window, each template's count of the steady points at which it agrees
 *   cut        what a template must reach to go on
 *   survivor   a template that passed a window's vote
 *   finalist   a survivor that passed the tail test too
 *
 * Steps, for each block
 *   1. Vote on each window, and list the survivors.
 *   2. Compare each survivor's tail at each shift of its window, and add its vote. This waits
 *      until the next block has voted, which gives the tails time to arrive from memory.
 *   3. Compare each finalist whole, at the shifts around its window.
 *   4. If it reaches the plan's cutoff there, score it at every shift, as the exact scan would.
 *
 * plan.h chooses the windows, the points and the cuts.
 */
#ifndef IX_CASCADE_H
#define IX_CASCADE_H

#include "search/plan.h"
#include "search/query.h"

#define IX_FINALISTS 64 /* wait for step 3 together */

typedef struct {
    uint64_t block;
    ix_lanes selected;
    ix_survivor *items;
    size_t count, capacity;
    bool crowded; /* there were too many to list */
} ix_survivors;

typedef struct {
    ix_query query;
    ix_plan plan;
    bool planned; /* otherwise the query scans exactly */

    ix_survivors latest, earlier; /* of the last two blocks */
    struct ix_finalist {
        uint64_t slot;
        uint32_t window;
    } finalists[IX_FINALISTS];
    size_t finalist_count;
    uint64_t scored_block; /* and those of its slots that step 4 has had, through any window */
    ix_lanes scored;
} ix_cascade;

/* Step 1 for those of the cascades that are planned. */
irisdex_status ix_cascade_vote(ix_cascade *cascades, size_t count, uint64_t block,
                               const ix_lanes *selected);

/* The other steps for the block before that. Finalists may be left waiting. */
irisdex_status ix_cascade_advance(ix_cascade *cascade);

/* The other steps for all that is waiting. */
irisdex_status ix_cascade_drain(ix_cascade *cascade);

void ix_cascade_free(ix_cascade *cascade);

#endif
