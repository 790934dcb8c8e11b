/* The default search. Every slot's planes vote on each window of shifts. A winner's tail adds its
 * say at each of those shifts. A finalist is compared whole at them, and if it still matches gets
 * its exact score. */
#ifndef IX_CASCADE_H
#define IX_CASCADE_H

#include "search/query.h"

/* Holds a block's votes for those of the queries that are cascaded. */
irisdex_status ix_cascade_vote(ix_query *queries, size_t count, uint64_t block);

/* Takes one query's winners from that vote. They may be left waiting. */
irisdex_status ix_cascade_collect(ix_query *query, uint64_t block);

/* Decides on the winners and finalists that are waiting. */
irisdex_status ix_cascade_drain(ix_query *query);

#endif
