/* The sample of an index's templates that its default threshold is fitted to. */
#ifndef IX_SAMPLE_H
#define IX_SAMPLE_H

#include "base/status.h"
#include "evidence/threshold.h"
#include "irisdex_storage.h"

typedef struct {
    bool locked, current, fitted;
    uint32_t limit;       /* templates with higher checksums are not in the sample */
    uint64_t fingerprint; /* of the sample that the model was fitted to */
    ix_model model;
} ix_sample_cache;

/* Call this for each template that is added or removed. */
static inline void ix_sample_notice(ix_sample_cache *cache, uint32_t checksum) {
    if (checksum <= cache->limit) cache->current = false;
}

irisdex_status ix_index_model(const irisdex_index *index, ix_model *out);

#endif
