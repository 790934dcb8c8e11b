/* The default search: a bit-sliced vote for every slot, the sketch for those that win it, then
 * the whole template near that shift, and last the exact score. */
#ifndef IX_CASCADE_H
#define IX_CASCADE_H

#include "query.h"

/* Slots that have won a vote. They queue up so that their sketches can be prefetched. */
typedef struct {
    ix_query *queries;
    ix_sketch_pair *pairs; /* a pair's tag is its query's position */
    size_t count;
} ix_cascade;

/* Free the cascade even if this fails. */
irisdex_status ix_cascade_init(ix_cascade *cascade, ix_query *queries);
void ix_cascade_free(ix_cascade *cascade);

/* Starts on a block for one query. With `prefetch`, it starts to load the next block too. */
irisdex_status ix_cascade_block(ix_cascade *cascade, ix_query *query, uint64_t block, bool prefetch);

/* Takes all queued slots through the later stages. */
irisdex_status ix_cascade_drain(ix_cascade *cascade);

#endif
