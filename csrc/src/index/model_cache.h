/* Where an index keeps the impostor model that was fitted to its sample (evidence/sample.c), and
 * what it takes to tell whether a change of templates changes that sample. */
#ifndef IX_MODEL_CACHE_H
#define IX_MODEL_CACHE_H

#include <stdbool.h>

#include "irisdex_storage.h"

#define IX_WATCHED (2 * IRISDEX_SAMPLE)

typedef struct {
    irisdex_model model;
    uint64_t fingerprint; /* of the sample that it was fitted to; 0 if there is no model yet */
    bool current;         /* the sample has not changed since */

    uint32_t highest_checksum;    /* a new template with a higher one leaves the sample as it is */
    uint64_t watched[IX_WATCHED]; /* the slots whose removal may change the sample */
    size_t watched_count;         /* above IX_WATCHED if they are too many to list */
} ix_fitted_model;

/* Start from zeros. */
typedef struct {
    bool locked;
    ix_fitted_model fitted;
} ix_model_cache;

/* Any number of searches may call these at once. Should the lock stay taken, they copy nothing. */
void ix_model_cache_read(ix_model_cache *cache, ix_fitted_model *out);
void ix_model_cache_write(ix_model_cache *cache, const ix_fitted_model *fitted);

/* Call this for each template that is added or removed. */
static inline void ix_model_cache_notice(ix_model_cache *cache, uint32_t checksum) {
    if (checksum <= cache->fitted.highest_checksum) cache->fitted.current = false;
}

#endif
