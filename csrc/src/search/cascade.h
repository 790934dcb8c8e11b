/* The default search. Every slot's planes vote on each window of shifts. A winner's tail adds its
 * say at each of those shifts. A finalist is compared whole at them, and if it still matches gets
 * its exact score. */
#ifndef IX_CASCADE_H
#define IX_CASCADE_H

#include "search/plan.h"
#include "search/query.h"

typedef struct {
    ix_query query;
    ix_plan plan;
    bool cascaded;
    struct ix_finalist {
        uint64_t slot;
        uint32_t window;
    } finalists[IX_WARM]; /* waiting to be confirmed */
    size_t finalist_count;
} ix_cascade;

/* Holds a block's votes for those of the queries that are cascaded. */
irisdex_status ix_cascade_vote(ix_cascade *queries, size_t count, uint64_t block);

/* Takes one query's winners from that vote. They may be left waiting. */
irisdex_status ix_cascade_collect(ix_cascade *query, uint64_t block, const ix_lanes *selected);

/* Decides on the winners and finalists that are waiting. */
irisdex_status ix_cascade_drain(ix_cascade *query);

#endif
