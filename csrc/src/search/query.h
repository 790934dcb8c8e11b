/* One probe's search on one thread, and the exact scan that every method ends in. */
#ifndef IX_QUERY_H
#define IX_QUERY_H

#include "index/index.h"
#include "search/plan.h"
#include "search/results.h"

#define IX_WARM 64

typedef struct {
    const irisdex_index *index;
    const irisdex_options *options; /* with the threshold filled in */
    ix_probe probe;
    ix_plan plan;
    bool cascaded;
    struct ix_finalist {
        uint64_t slot;
        uint32_t window;
    } finalists[IX_WARM]; /* waiting to be confirmed */
    size_t finalist_count;

    uint64_t number;     /* goes into each match */
    uint64_t first_slot; /* earlier ones are left out */
    bool has_id;         /* the probe is this enrolled person, who is left out */
    uint64_t id;

    ix_matches matches;
    size_t rank_at;     /* the number of matches at which to drop all but the best k */
    double cutoff;      /* the threshold, or the k-th best score so far */
    uint64_t work_bits; /* compared so far */
} ix_query;

/* Forgets the matches so far. */
void ix_query_restart(ix_query *query);

/* Whether the search covers a slot, apart from its subset. */
static inline bool ix_query_covers(const ix_query *query, uint64_t slot, ix_entry entry) {
    return ix_in_use(entry) && slot >= query->first_slot &&
           !(query->has_id && entry.id == query->id);
}

/* Scores one slot at every shift. */
irisdex_status ix_score_slot(ix_query *query, uint64_t slot, ix_entry entry);

/* Scores each slot of a block that the search covers. */
irisdex_status ix_score_block(ix_query *query, uint64_t block);

/* Reads a slot's template into the cache, if it has one. Doing so for IX_WARM slots in a row
 * lets their loads overlap; prefetch instructions for so many scattered lines get dropped. */
void ix_warm_slot(const irisdex_index *index, uint64_t slot);

#endif
