/* Which slots a search covers: all, a list of them, or a bitmap. */
#ifndef IX_SELECTION_H
#define IX_SELECTION_H

#include "index/index.h"

/* One bit for each slot of a block. */
typedef struct {
    _Alignas(IX_LINE) uint64_t words[IX_WORDS];
} ix_lanes;

static inline bool ix_has_lane(const ix_lanes *lanes, unsigned lane) {
    return lanes->words[lane / 64] >> lane % 64 & 1;
}

static inline bool ix_selects_some(const irisdex_options *options) {
    return options->slots || options->selection;
}

/* Checks the options' slots, and counts the templates that they or their selection cover. */
irisdex_status ix_count_selected(const irisdex_index *index, const irisdex_options *options,
                                 uint64_t *out);

/* The first block from this one on that may hold a selected slot, or else a number past the end. */
uint64_t ix_next_selected(const irisdex_options *options, uint64_t block);

/* The slots of a block that exist and are selected. */
ix_lanes ix_selected_lanes(const irisdex_index *index, const irisdex_options *options,
                           uint64_t block);

#endif
