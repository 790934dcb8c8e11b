/* The default search. Every slot's sketch votes on each window of shifts. A winner is compared
 * whole at that window's shifts, and if it still matches gets its exact score. */
#ifndef IX_CASCADE_H
#define IX_CASCADE_H

#include "query.h"

#define IX_WAITING 4

/* One thread's latest winners, which wait while their templates are being loaded. */
typedef struct {
    struct ix_winner {
        ix_query *query; /* NULL in an empty place */
        uint64_t slot;
        uint32_t window;
    } waiting[IX_WAITING];
    unsigned next;
} ix_cascade;

/* Searches a block for one query. With `first_visit`, the planes are taken to be out of cache. */
irisdex_status ix_cascade_block(ix_cascade *cascade, ix_query *query, uint64_t block,
                                bool first_visit);

/* Decides on the winners that are still waiting. */
irisdex_status ix_cascade_drain(ix_cascade *cascade);

#endif
