#include "search/query.h"

#include "index/integrity.h"

enum { SPARE_MATCHES = 32, FEWEST_FOR_A_TILE = 5 };

void ix_query_restart(ix_query *query) {
    query->matches.count = 0;
    query->rank_at = (size_t)IX_MIN(query->options->k, SIZE_MAX / 2) + SPARE_MATCHES;
    query->cutoff = query->options->threshold;
}

static irisdex_status offer(ix_query *query, uint64_t slot, uint64_t id,
                            irisdex_comparison result) {
    if (result.score > query->cutoff) return IRISDEX_OK;
    ix_matches *matches = &query->matches;
    IX_TRY(ix_matches_add(matches, &(irisdex_match){id, slot, query->number, result}, 1));
    uint64_t k = query->options->k;
    if (k && matches->count >= query->rank_at) {
        ix_matches_rank(matches, k, query->options->keep_ties);
        if (matches->count >= k) query->cutoff = matches->items[k - 1].comparison.score;
        query->rank_at = IX_MAX(query->rank_at, 2 * matches->count);
    }
    return IRISDEX_OK;
}

static void count_work(ix_query *query, unsigned templates) {
    query->work_bits += (uint64_t)templates * query->probe.shifts * query->probe.shape.bits;
}

irisdex_status ix_score_slot(ix_query *query, uint64_t slot, ix_entry entry) {
    count_work(query, 1);
    return offer(query, slot, entry.id,
                 ix_compare_one(&query->probe, ix_stored(query->index, slot, entry)));
}

void ix_warm_slot(const irisdex_index *index, uint64_t slot) {
    if (ix_is_hidden(index, slot)) return;
    const volatile uint8_t *code = ix_item(index, IRISDEX_CODES, slot), *mask = code;
    if (ix_masks_reach(index, slot)) mask = ix_item(index, IRISDEX_MASKS, slot);
    (void)*(const volatile uint8_t *)ix_item(index, IRISDEX_ENTRIES, slot);
    for (size_t at = 0; at < index->layout.shape.stride; at += IX_LINE)
        (void)code[at], (void)mask[at];
}

static irisdex_status score_tile(ix_query *query, uint64_t first) {
    const irisdex_index *index = query->index;
    ix_entry entries[IX_TILE];
    unsigned covered = 0, count = 0, masked = 0;
    for (unsigned lane = 0; lane < IX_TILE; lane++) {
        entries[lane] = ix_entry_at(index, first + lane);
        if (!ix_query_covers(query, first + lane, entries[lane])) continue;
        covered |= 1u << lane, count++, masked += ix_state(entries[lane]) == IX_MASKED;
    }
    uint64_t last = first + IX_TILE - 1;
    bool whole =
        last < index->view.slots && (!masked || (masked == count && ix_masks_reach(index, last)));
    if (!whole || count < FEWEST_FOR_A_TILE) {
        for (; covered; covered &= covered - 1) {
            unsigned lane = (unsigned)__builtin_ctz(covered);
            IX_TRY(ix_score_slot(query, first + lane, entries[lane]));
        }
        return IRISDEX_OK;
    }

    ix_probe *probe = &query->probe;
    ix_rows tile = {ix_item(index, IRISDEX_CODES, first),
                    masked ? ix_item(index, IRISDEX_MASKS, first) : NULL};
    bool more = last + IX_TILE < index->view.slots;
    for (unsigned lane = 0; more && lane <= IX_TILE; lane += IX_LINE / sizeof(ix_entry)) {
        __builtin_prefetch(ix_item(index, IRISDEX_ENTRIES, last + lane));
    }
    ix_count_tile(probe, tile, more ? ix_rows_from(tile, &probe->shape, IX_TILE) : (ix_rows){0});
    count_work(query, count);
    covered &= probe->kernel->sift((const void *)probe->counts, probe->shifts,
                                   ix_score_bound(probe, query->cutoff));
    for (; covered; covered &= covered - 1) {
        unsigned lane = (unsigned)__builtin_ctz(covered);
        IX_TRY(offer(query, first + lane, entries[lane].id, ix_tile_result(probe, lane)));
    }
    return IRISDEX_OK;
}

static irisdex_status score_subset(ix_query *query, uint64_t first, uint64_t end) {
    const uint64_t *slots = query->options->slots, count = query->options->slot_count;
    for (uint64_t i = ix_lower_bound(slots, count, first); i < count && slots[i] < end; i++) {
        for (uint64_t j = i; i % IX_WARM == 0 && j < IX_MIN(i + IX_WARM, count); j++) {
            ix_warm_slot(query->index, slots[j]);
        }
        IX_TRY(ix_verify_slot(query->index, slots[i]));
        ix_entry entry = ix_entry_at(query->index, slots[i]);
        if (ix_in_use(entry)) IX_TRY(ix_score_slot(query, slots[i], entry));
    }
    return IRISDEX_OK;
}

irisdex_status ix_score_block(ix_query *query, uint64_t block) {
    uint64_t first = block * IRISDEX_BLOCK;
    uint64_t end = IX_MIN(first + IRISDEX_BLOCK, query->index->view.slots);
    if (query->options->slots) return score_subset(query, first, end);
    IX_TRY(ix_verify_block(query->index, block, IX_TEMPLATES_PART));
    for (; first < end; first += IX_TILE) IX_TRY(score_tile(query, first));
    return IRISDEX_OK;
}
