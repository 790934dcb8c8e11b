/* Collecting matches, and handing them to the caller. */
#ifndef IX_RESULTS_H
#define IX_RESULTS_H

#include "base/status.h"

typedef struct {
    irisdex_match *items;
    size_t count, capacity;
} ix_matches;

irisdex_status ix_matches_add(ix_matches *list, const irisdex_match *matches, size_t count);

/* Keeps each id's best match and each probe's k best ids (all if k is 0), in their final order. */
void ix_matches_rank(ix_matches *list, uint64_t k, bool keep_ties);

struct irisdex_results {
    ix_matches matches;
    uint64_t first_probe;
    size_t probes;
    double threshold, work;
    uint8_t flaws[];
};

#endif
