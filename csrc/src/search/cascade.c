#include "search/cascade.h"

#include <string.h>

#include "index/integrity.h"

irisdex_status ix_cascade_vote(ix_cascade *queries, size_t count, uint64_t block) {
    const ix_cascade *first = NULL;
    uint32_t points = 0;
    for (size_t i = count; i--;) {
        if (queries[i].cascaded) first = &queries[i], points = IX_MAX(points, first->plan.points);
    }
    if (!first) return IRISDEX_OK;
    IX_TRY(ix_verify_block(first->query.request->index, block, IX_SKETCHES_PART));

    /* The next block's planes load at an even pace during the first query's votes. */
    const uint8_t *planes = ix_item(first->query.request->index, IRISDEX_PLANES, block);
    const uint8_t *next = planes + IX_BLOCK_LINES * IX_LINE;
    size_t bytes = (IX_FIRST_CODE_PLANE + points) * IX_LINE;
    size_t step = bytes / (first->plan.vote_bits / 8 * IX_PREFETCHES + 1);
    ix_ahead ahead = {next, IX_MIN(step, IX_LINE)};

    for (uint32_t slab = 0; slab <= IX_CEIL_DIV(points, IX_SLAB_POINTS); slab++) {
        for (const ix_cascade *query = first; query < queries + count; query++) {
            const ix_plan *plan = &query->plan;
            if (!query->cascaded || slab > plan->slabs) continue;
            query->query.probe.kernel->vote(planes, plan->votes + slab * plan->window_count,
                                      plan->window_count, !slab, query == first ? &ahead : NULL,
                                      plan->counters);
        }
    }
    for (; ahead.at < next + bytes; ahead.at += IX_LINE) __builtin_prefetch(ahead.at);
    return IRISDEX_OK;
}

static irisdex_status confirm(ix_cascade *query, uint64_t slot, uint32_t window) {
    const irisdex_index *index = query->query.request->index;
    ix_entry entry = ix_entry_at(index, slot);
    if (!ix_query_covers(&query->query, slot, entry)) return IRISDEX_OK;
    IX_TRY(ix_verify_slot(index, slot));
    ix_probe *probe = &query->query.probe;
    query->query.work_bits += (uint64_t)IX_MIN(probe->shifts, IX_TILE) * probe->shape.bits;
    /* The threshold, not the cutoff, which depends on how the threads share the work. */
    bool passes =
        ix_passes_near(probe, ix_stored(index, slot, entry), query->plan.windows[window].first,
                       ix_score_bound(probe, ix_first_cutoff(&query->query)));
    return passes ? ix_score_slot(&query->query, slot, entry) : IRISDEX_OK;
}

static irisdex_status confirm_finalists(ix_cascade *query) {
    const struct ix_finalist *finalists = query->finalists;
    size_t count = query->finalist_count;
    query->finalist_count = 0;
    for (size_t i = 0; i < count; i++) ix_warm_slot(query->query.request->index, finalists[i].slot);
    /* Window by window, so that those rows of the probe stay in the nearest cache. */
    for (uint32_t window = 0; count && window < query->plan.window_count; window++) {
        for (size_t i = 0; i < count; i++) {
            if (finalists[i].window == window) IX_TRY(confirm(query, finalists[i].slot, window));
        }
    }
    return IRISDEX_OK;
}

static irisdex_status add_finalist(ix_cascade *query, uint64_t slot, uint32_t window) {
    query->finalists[query->finalist_count++] = (struct ix_finalist){slot, window};
    return query->finalist_count == IX_WARM ? confirm_finalists(query) : IRISDEX_OK;
}

/* The best lead of each of IX_TILE tails over a window's shifts. */
static void lead_tails(const ix_cascade *query, const ix_shift_window *window, const void *tails,
                       int32_t leads[IX_TILE]) {
    size_t skip = (window->first + IX_OVERHANG) * (size_t)IX_LINE;
    ix_rows probe = {query->plan.tails.codes + skip, query->plan.tails.masks + skip};
    ix_count counts[IX_TILE][IX_TILE];
    query->query.probe.kernel->count(probe, window->shifts, (ix_rows){tails, NULL}, IX_LINE, 0,
                               (ix_rows){0}, counts);
    for (int i = 0; i < IX_TILE; i++) leads[i] = -IX_TAIL_POINTS;
    for (uint32_t s = 0; s < window->shifts; s++) {
        for (int i = 0; i < IX_TILE; i++) {
            int32_t lead = (int32_t)counts[s][i].overlap - 2 * (int32_t)counts[s][i].differing;
            leads[i] = IX_MAX(leads[i], lead);
        }
    }
}

/* Empties a window's queue. Bit i is set if its i-th winner is a finalist. */
static uint32_t judge_tails(ix_cascade *query, ix_shift_window *window) {
    uint32_t count = window->queued, finalists = 0;
    if (!count) return 0;
    window->queued = 0;
    query->query.work_bits += count * window->shifts * IX_TAIL_POINTS;
    _Alignas(IX_LINE) uint64_t tails[IX_QUEUE][IX_WORDS];
    int32_t leads[IX_QUEUE];
    for (uint32_t i = 0; i < IX_QUEUE; i++) {
        memcpy(tails[i], ix_tail(query->query.request->index, window->slots[i < count ? i : 0]), IX_LINE);
    }
    for (uint32_t i = 0; i < count; i += IX_TILE) lead_tails(query, window, tails[i], leads + i);
    for (uint32_t i = 0; i < count; i++) {
        float hidden = (float)ix_ones(tails[i][IX_TAIL_MASK_WORD] & window->mask_points);
        float votes = (float)window->counts[i] + (float)leads[i] / 2;
        for (int chance = 0; chance < IX_CHANCES; chance++) {
            bool passes = votes + window->weights[chance] * hidden >= window->cuts[chance];
            finalists |= (uint32_t)passes << i;
        }
    }
    return finalists;
}

static irisdex_status hear_tails(ix_cascade *query, uint32_t number) {
    ix_shift_window *window = &query->plan.windows[number];
    for (uint32_t left = judge_tails(query, window); left; left &= left - 1) {
        IX_TRY(add_finalist(query, window->slots[__builtin_ctz(left)], number));
    }
    return IRISDEX_OK;
}

irisdex_status ix_cascade_drain(ix_cascade *query) {
    if (!query->cascaded) return IRISDEX_OK;
    for (uint32_t i = 0; i < query->plan.window_count; i++) IX_TRY(hear_tails(query, i));
    return confirm_finalists(query);
}

static uint16_t count_of(const ix_counter *counter, unsigned lane) {
    unsigned count = 0;
    for (int bit = 0; bit < IX_COUNTER_BITS; bit++) {
        count |= (unsigned)(counter->bits[bit][lane / 64] >> lane % 64 & 1) << bit;
    }
    return (uint16_t)count;
}

static void enqueue(ix_shift_window *window, const ix_counter *counter, uint64_t slot) {
    window->slots[window->queued] = slot;
    window->counts[window->queued++] = count_of(counter, slot % IRISDEX_BLOCK);
}

/* Whether a block has so many finalists that scoring it whole is quicker, as when its codes are
 * very alike or mostly masked. Its first few slots stand for all. */
static bool is_crowded(ix_cascade *query, uint64_t first, uint64_t slots) {
    const ix_plan *plan = &query->plan;
    uint64_t sampled = IX_MIN(slots, IX_QUEUE), lanes = (UINT64_C(1) << sampled) - 1;
    double most = plan->most_finalists * IX_QUEUE, winners = 0, finalists = 0;
    for (uint32_t i = 0; i < plan->window_count; i++) {
        winners += ix_ones(plan->counters[i].won[0] & lanes);
    }
    for (uint32_t i = 0; i < plan->window_count && winners > most && finalists <= most; i++) {
        ix_shift_window trial = plan->windows[i];
        trial.queued = 0;
        for (uint64_t left = plan->counters[i].won[0] & lanes; left; left &= left - 1) {
            enqueue(&trial, &plan->counters[i], first + (unsigned)__builtin_ctzll(left));
        }
        finalists += ix_ones(judge_tails(query, &trial));
    }
    return finalists > most;
}

/* Lists the set bits of a line, which are few. Which words hold one is unpredictable, so words
 * wait in a ring and no branch asks. */
static unsigned list_lanes(const uint64_t line[IX_WORDS], uint16_t *lanes) {
    uint64_t left[IX_WORDS];
    unsigned ring[2 * IX_WORDS], head = 0, tail = 0;
    for (unsigned w = 0; w < IX_WORDS; w++) {
        ring[tail] = w;
        tail += (left[w] = line[w]) != 0;
    }
    for (; head != tail; head++) {
        unsigned w = ring[head % (2 * IX_WORDS)];
        lanes[head] = (uint16_t)(64 * w + (unsigned)__builtin_ctzll(left[w]));
        ring[tail % (2 * IX_WORDS)] = w;
        tail += (left[w] &= left[w] - 1) != 0;
    }
    return head;
}

irisdex_status ix_cascade_collect(ix_cascade *query, uint64_t block, const ix_lanes *selected) {
    const ix_plan *plan = &query->plan;
    uint64_t first = block * IRISDEX_BLOCK;
    uint64_t slots = IX_MIN(query->query.request->index->view.slots - first, IRISDEX_BLOCK);
    query->query.work_bits += slots * plan->vote_bits;
    if (is_crowded(query, first, slots)) return ix_score_block(&query->query, block, selected);

    for (uint32_t number = 0; number < plan->window_count; number++) {
        ix_shift_window *window = &plan->windows[number];
        uint16_t lanes[IRISDEX_BLOCK];
        unsigned count = list_lanes(plan->counters[number].won, lanes);
        for (unsigned i = 0; i < count; i++) {
            if (!ix_has_lane(selected, lanes[i])) continue;
            if (window->queued == IX_QUEUE) IX_TRY(hear_tails(query, number));
            __builtin_prefetch(ix_tail(query->query.request->index, first + lanes[i]));
            enqueue(window, &plan->counters[number], first + lanes[i]);
        }
    }
    return IRISDEX_OK;
}
