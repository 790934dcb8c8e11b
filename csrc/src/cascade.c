#include "cascade.h"

#include <stdlib.h>

#include "integrity.h"

enum { WINDOWS_AT_ONCE = 8, DRAIN_AT = 1024, FETCH_AHEAD = 2 };

irisdex_status ix_cascade_init(ix_cascade *cascade, ix_query *queries) {
    size_t room = DRAIN_AT + WINDOWS_AT_ONCE * IRISDEX_BLOCK;
    *cascade = (ix_cascade){queries, malloc(room * sizeof *cascade->pairs), 0};
    return cascade->pairs ? IRISDEX_OK : IX_NO_MEMORY;
}

void ix_cascade_free(ix_cascade *cascade) { free(cascade->pairs); }

static uint64_t slot_of(const irisdex_index *index, ix_sketch_pair pair) {
    return (uint64_t)(pair.stored - ix_item(index, IRISDEX_SKETCHES, 0)) / IX_SKETCH_BYTES;
}

static irisdex_status confirm(ix_query *query, ix_sketch_pair pair) {
    const irisdex_index *index = query->index;
    const irisdex_options *options = query->options;
    uint64_t slot = slot_of(index, pair);
    ix_entry entry = ix_entry_at(index, slot);
    if (!ix_query_covers(query, slot, entry) ||
        (options->slots && !ix_contains(options->slots, options->slot_count, slot))) {
        return IRISDEX_OK;
    }
    IX_TRY(ix_verify_slot(index, slot));
    ix_probe *probe = &query->probe;
    uint32_t first = (uint32_t)((size_t)(pair.probe - query->plan.sketches) / IX_SKETCH_BYTES);
    query->work_bits += (uint64_t)IX_MIN(probe->shifts, IX_TILE) * probe->shape.bits;
    /* The threshold, not the cutoff, which depends on how the threads share the work. */
    ix_bound bound = ix_score_bound(probe, options->threshold);
    if (!ix_passes_near(probe, ix_stored(index, slot, entry), first, bound)) return IRISDEX_OK;
    return ix_score_slot(query, slot, entry);
}

irisdex_status ix_cascade_drain(ix_cascade *cascade) {
    if (!cascade->count) return IRISDEX_OK;
    ix_sketch_pair *pairs = cascade->pairs;
    const ix_query *any = &cascade->queries[pairs[0].tag];
    size_t count = any->probe.kernel->sift_sketches(pairs, cascade->count, any->plan.sketch_bound);
    cascade->count = 0;
    for (size_t i = 0; i < count + FETCH_AHEAD; i++) {
        if (i < count) ix_prefetch_slot(any->index, slot_of(any->index, pairs[i]));
        if (i < FETCH_AHEAD) continue;
        ix_sketch_pair pair = pairs[i - FETCH_AHEAD];
        IX_TRY(confirm(&cascade->queries[pair.tag], pair));
    }
    return IRISDEX_OK;
}

/* Queues the winners. Few words hold one, and which is unpredictable, so no branch asks. */
static void enqueue(ix_cascade *cascade, const ix_query *query, uint64_t block, uint32_t first,
                    uint32_t windows, uint64_t *won) {
    const ix_plan *plan = &query->plan;
    uint64_t slots = query->index->view.slots - block * IRISDEX_BLOCK;
    for (unsigned i = 0; slots < IRISDEX_BLOCK && i < windows * IX_WORDS; i++) {
        uint64_t lanes = slots - IX_MIN(slots, i % IX_WORDS * 64);
        if (lanes < 64) won[i] &= (UINT64_C(1) << lanes) - 1;
    }

    uint8_t waiting[256]; /* a ring of the words that still hold a winner */
    uint8_t head = 0, tail = 0;
    for (unsigned i = 0; i < windows * IX_WORDS; i++) {
        waiting[tail] = (uint8_t)i;
        tail = (uint8_t)(tail + (won[i] != 0));
    }
    const uint8_t *stored = ix_item(query->index, IRISDEX_SKETCHES, block * IRISDEX_BLOCK);
    const uint32_t *starts = plan->starts + first;
    uint32_t tag = (uint32_t)(query - cascade->queries);
    ix_sketch_pair *out = cascade->pairs + cascade->count;
    while (head != tail) {
        unsigned i = waiting[head++], window = i / IX_WORDS;
        unsigned lane = i % IX_WORDS * 64 + (unsigned)__builtin_ctzll(won[i]);
        *out++ = (ix_sketch_pair){stored + lane * IX_SKETCH_BYTES,
                                  plan->sketches + starts[window] * IX_SKETCH_BYTES,
                                  starts[window + 1] - starts[window], tag};
        won[i] &= won[i] - 1;
        waiting[tail] = (uint8_t)i;
        tail = (uint8_t)(tail + (won[i] != 0));
    }
    cascade->count = (size_t)(out - cascade->pairs);
}

irisdex_status ix_cascade_block(ix_cascade *cascade, ix_query *query, uint64_t block,
                                bool prefetch) {
    const irisdex_index *index = query->index;
    const ix_plan *plan = &query->plan;
    IX_TRY(ix_verify_block(index, block, IX_SKETCHES_PART));
    const uint8_t *planes = ix_item(index, IRISDEX_PLANES, block);
    uint64_t slots = IX_MIN(index->view.slots - block * IRISDEX_BLOCK, IRISDEX_BLOCK);
    query->work_bits += slots * plan->vote_bits;

    for (uint32_t first = 0; first < plan->windows; first += WINDOWS_AT_ONCE) {
        uint32_t windows = IX_MIN(plan->windows - first, WINDOWS_AT_ONCE);
        _Alignas(IX_LINE) uint64_t won[WINDOWS_AT_ONCE * IX_WORDS];
        query->probe.kernel->vote(planes, plan->votes + first, windows,
                                  ix_item(index, IRISDEX_PLANES, block + 1),
                                  prefetch && !first ? plan->planes : 0, (void *)won);
        size_t before = cascade->count;
        enqueue(cascade, query, block, first, windows, won);
        size_t winners = cascade->count - before;
        if (!first && 10 * winners > 7 * windows * slots) {
            /* These codes are too alike for the vote to help. */
            cascade->count = before;
            return ix_score_block(query, block);
        }
        query->work_bits += winners * IX_POINTS * query->probe.shifts / plan->windows;
        if (cascade->count >= DRAIN_AT) IX_TRY(ix_cascade_drain(cascade));
    }
    return IRISDEX_OK;
}
