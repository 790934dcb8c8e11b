#include "cascade.h"

#include "integrity.h"

irisdex_status ix_cascade_vote(ix_query *queries, size_t count, uint64_t block) {
    const ix_query *first = NULL;
    uint32_t points = 0;
    for (size_t i = count; i--;) {
        if (queries[i].cascaded) first = &queries[i], points = IX_MAX(points, first->plan.points);
    }
    if (!first) return IRISDEX_OK;
    IX_TRY(ix_verify_block(first->index, block, IX_SKETCHES_PART));

    /* The next block's planes load at an even pace during the first query's votes. */
    const uint8_t *planes = ix_item(first->index, IRISDEX_PLANES, block);
    const uint8_t *next = planes + IX_PLANES * IX_LINE;
    size_t bytes = (IX_FIRST_CODE_PLANE + points) * IX_LINE;
    size_t step = bytes / (first->plan.vote_bits / 8 * IX_PREFETCHES + 1);
    ix_ahead ahead = {next, IX_MIN(step, IX_LINE)};

    for (uint32_t slab = 0; slab <= IX_CEIL_DIV(points, IX_SLAB_POINTS); slab++) {
        for (const ix_query *query = first; query < queries + count; query++) {
            const ix_plan *plan = &query->plan;
            if (!query->cascaded || slab > plan->slabs) continue;
            query->probe.kernel->vote(planes, plan->votes + slab * plan->windows, plan->windows, !slab,
                                      query == first ? &ahead : NULL, plan->counters);
        }
    }
    for (; ahead.at < next + bytes; ahead.at += IX_LINE) __builtin_prefetch(ahead.at);
    return IRISDEX_OK;
}

static irisdex_status confirm(ix_query *query, uint64_t slot, uint32_t window) {
    const irisdex_index *index = query->index;
    ix_entry entry = ix_entry_at(index, slot);
    if (!ix_query_covers(query, slot, entry)) return IRISDEX_OK;
    IX_TRY(ix_verify_slot(index, slot));
    ix_probe *probe = &query->probe;
    query->work_bits += (uint64_t)IX_MIN(probe->shifts, IX_TILE) * probe->shape.bits;
    /* The threshold, not the cutoff, which depends on how the threads share the work. */
    bool passes = ix_passes_near(probe, ix_stored(index, slot, entry), query->plan.rows[window],
                                 ix_score_bound(probe, query->options->threshold));
    return passes ? ix_score_slot(query, slot, entry) : IRISDEX_OK;
}

irisdex_status ix_cascade_drain(ix_query *query) {
    const struct ix_winner *winners = query->winners;
    size_t count = query->winner_count;
    query->winner_count = 0;
    for (size_t i = 0; i < count; i++) ix_warm_slot(query->index, winners[i].slot);
    /* Window by window, so that those rows of the probe stay in the nearest cache. */
    for (uint32_t window = 0; count && window < query->plan.windows; window++) {
        for (size_t i = 0; i < count; i++) {
            if (winners[i].window == window) IX_TRY(confirm(query, winners[i].slot, window));
        }
    }
    return IRISDEX_OK;
}

/* Whether these codes are so alike that confirming the winners would cost more than scoring
 * the whole block. The first word of slots stands for all. */
static bool is_crowded(const ix_query *query) {
    uint64_t winners = 0;
    for (uint32_t window = 0; window < query->plan.windows; window++) {
        winners += ix_ones(query->plan.counters[window].won[0]);
    }
    return winners * 2 * IX_TILE > 64 * (uint64_t)IX_MAX(query->probe.shifts, IX_TILE);
}

irisdex_status ix_cascade_collect(ix_query *query, uint64_t block) {
    const irisdex_options *options = query->options;
    uint64_t first = block * IRISDEX_BLOCK;
    uint64_t slots = IX_MIN(query->index->view.slots - first, IRISDEX_BLOCK);
    query->work_bits += slots * query->plan.vote_bits;
    if (is_crowded(query)) return ix_score_block(query, block);

    for (uint32_t window = 0; window < query->plan.windows; window++) {
        const uint64_t *won = query->plan.counters[window].won;
        unsigned words = 0;
        for (unsigned w = 0; w < IX_WORDS; w++) words |= (unsigned)(won[w] != 0) << w;
        for (; words; words &= words - 1) {
            unsigned w = (unsigned)__builtin_ctz(words);
            for (uint64_t left = won[w]; left; left &= left - 1) {
                uint64_t slot = first + 64 * w + (unsigned)__builtin_ctzll(left);
                if (options->slots && !ix_contains(options->slots, options->slot_count, slot)) {
                    continue;
                }
                query->winners[query->winner_count++] = (struct ix_winner){slot, window};
                if (query->winner_count == IX_WARM) IX_TRY(ix_cascade_drain(query));
            }
        }
    }
    return IRISDEX_OK;
}
