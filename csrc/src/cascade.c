#include "cascade.h"

#include "integrity.h"

enum { WINDOWS_AT_ONCE = 12, TOP = IX_COUNTER_BITS - 1 };

static irisdex_status confirm(struct ix_winner winner) {
    ix_query *query = winner.query;
    const irisdex_index *index = query->index;
    ix_entry entry = ix_entry_at(index, winner.slot);
    if (!ix_query_covers(query, winner.slot, entry)) return IRISDEX_OK;
    IX_TRY(ix_verify_slot(index, winner.slot));
    ix_probe *probe = &query->probe;
    query->work_bits += (uint64_t)IX_MIN(probe->shifts, IX_TILE) * probe->shape.bits;
    /* The threshold, not the cutoff, which depends on how the threads share the work. */
    bool passes = ix_passes_near(probe, ix_stored(index, winner.slot, entry),
                                 query->plan.rows[winner.window],
                                 ix_score_bound(probe, query->options->threshold));
    return passes ? ix_score_slot(query, winner.slot, entry) : IRISDEX_OK;
}

/* The winner takes the place of the one that has waited longest. */
static irisdex_status line_up(ix_cascade *cascade, struct ix_winner winner) {
    struct ix_winner *place = &cascade->waiting[cascade->next++ % IX_WAITING], oldest = *place;
    *place = winner;
    return oldest.query ? confirm(oldest) : IRISDEX_OK;
}

irisdex_status ix_cascade_drain(ix_cascade *cascade) {
    for (int i = 0; i < IX_WAITING; i++) IX_TRY(line_up(cascade, (struct ix_winner){0}));
    return IRISDEX_OK;
}

static irisdex_status line_up_winners(ix_cascade *cascade, ix_query *query, uint64_t block,
                                      uint32_t window, const uint64_t won[IX_WORDS]) {
    const irisdex_options *options = query->options;
    uint64_t any = 0;
    for (unsigned w = 0; w < IX_WORDS; w++) any |= won[w];
    for (unsigned w = 0; any && w < IX_WORDS; w++) {
        for (uint64_t left = won[w]; left; left &= left - 1) {
            uint64_t slot = block * IRISDEX_BLOCK + 64 * w + (unsigned)__builtin_ctzll(left);
            if (options->slots && !ix_contains(options->slots, options->slot_count, slot)) continue;
            ix_prefetch_slot(query->index, slot);
            IX_TRY(line_up(cascade, (struct ix_winner){query, slot, window}));
        }
    }
    return IRISDEX_OK;
}

/* Whether these codes are so alike that confirming the winners would cost more than scoring
 * the whole block. The first word of slots stands for all. */
static bool is_crowded(const ix_query *query, const ix_counter *counters, uint32_t windows) {
    uint64_t winners = 0;
    for (uint32_t i = 0; i < windows; i++) {
        for (uint64_t left = counters[i].bits[TOP][0]; left; left &= left - 1) winners++;
    }
    return winners * query->plan.windows * 2 * IX_TILE > 64 * (uint64_t)windows * query->probe.shifts;
}

/* The planes that follow a slab: the next slab's, or the start of the next block. */
static ix_ahead after_slab(const ix_query *query, const uint8_t *planes, uint32_t slab) {
    uint32_t done = (slab + 1) * IX_SLAB_POINTS, points = query->plan.points;
    if (done < points) {
        return (ix_ahead){planes + (IX_FIRST_CODE_PLANE + done) * IX_LINE,
                          IX_MIN(points - done, IX_SLAB_POINTS)};
    }
    return (ix_ahead){planes + IX_PLANES * IX_LINE,
                      IX_FIRST_CODE_PLANE + IX_MIN(points, IX_SLAB_POINTS)};
}

irisdex_status ix_cascade_block(ix_cascade *cascade, ix_query *query, uint64_t block,
                                bool first_visit) {
    const irisdex_index *index = query->index;
    const ix_plan *plan = &query->plan;
    IX_TRY(ix_verify_block(index, block, IX_SKETCHES_PART));
    const uint8_t *planes = ix_item(index, IRISDEX_PLANES, block);
    uint64_t slots = IX_MIN(index->view.slots - block * IRISDEX_BLOCK, IRISDEX_BLOCK);
    query->work_bits += slots * plan->vote_bits;

    for (uint32_t first = 0; first < plan->windows; first += WINDOWS_AT_ONCE) {
        uint32_t windows = IX_MIN(plan->windows - first, WINDOWS_AT_ONCE);
        ix_counter counters[WINDOWS_AT_ONCE];
        for (uint32_t slab = 0; slab < plan->slabs; slab++) {
            ix_ahead ahead = after_slab(query, planes, slab);
            if (first || !first_visit) ahead.lines = 0;
            query->probe.kernel->vote(planes, plan->votes + slab * plan->windows + first, windows,
                                      slab ? NULL : plan->starts + first, ahead, counters);
        }
        if (!first && is_crowded(query, counters, windows)) return ix_score_block(query, block);
        for (uint32_t i = 0; i < windows; i++) {
            IX_TRY(line_up_winners(cascade, query, block, first + i, counters[i].bits[TOP]));
        }
    }
    return IRISDEX_OK;
}
