#include "search/selection.h"

/* Word `word` of a bitmap with a bit for each slot that exists. */
static uint64_t existing(const irisdex_index *index, uint64_t word) {
    uint64_t slots = index->view.slots;
    if (slots <= 64 * word) return 0;
    return slots - 64 * word >= 64 ? UINT64_MAX : (UINT64_C(1) << slots % 64) - 1;
}

irisdex_status ix_count_selected(const irisdex_index *index, const irisdex_options *options,
                                 uint64_t *out) {
    const uint64_t *slots = options->slots;
    for (uint64_t i = 0; i < options->slot_count; i++) {
        IX_REQUIRE(slots[i] < index->view.slots && (!i || slots[i - 1] < slots[i]));
    }
    *out = ix_selects_some(options) ? options->slot_count : index->view.size;
    for (uint64_t word = 0; word < options->selection_words; word++) {
        *out += ix_ones(options->selection[word] & existing(index, word));
    }
    return IRISDEX_OK;
}

uint64_t ix_next_selected(const irisdex_options *options, uint64_t block) {
    if (options->slots) {
        uint64_t at = ix_lower_bound(options->slots, options->slot_count, block * IRISDEX_BLOCK);
        return at < options->slot_count ? options->slots[at] / IRISDEX_BLOCK : UINT64_MAX;
    }
    if (!options->selection) return block;
    for (uint64_t word = block * IX_WORDS; word < options->selection_words; word++) {
        if (options->selection[word]) return word / IX_WORDS;
    }
    return UINT64_MAX;
}

ix_lanes ix_selected_lanes(const irisdex_index *index, const irisdex_options *options,
                           uint64_t block) {
    ix_lanes lanes = {{0}};
    if (options->slots) {
        const uint64_t *slots = options->slots, count = options->slot_count;
        uint64_t at = ix_lower_bound(slots, count, block * IRISDEX_BLOCK);
        for (; at < count && slots[at] / IRISDEX_BLOCK == block; at++) {
            lanes.words[slots[at] / 64 % IX_WORDS] |= UINT64_C(1) << slots[at] % 64;
        }
        return lanes;
    }
    for (uint64_t w = 0, word = block * IX_WORDS; w < IX_WORDS; w++, word++) {
        lanes.words[w] = existing(index, word);
        if (!options->selection) continue;
        lanes.words[w] &= word < options->selection_words ? options->selection[word] : 0;
    }
    return lanes;
}
