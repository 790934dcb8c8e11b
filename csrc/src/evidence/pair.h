/* Two templates that have been compared. */
#ifndef IX_PAIR_H
#define IX_PAIR_H

#include "score/probe.h"

typedef struct {
    ix_probe *probe;         /* see ix_rolled; `masked` says whether it was given a mask */
    ix_rows stored;          /* padded; without a mask, see probe->all_usable */
    irisdex_comparison best; /* by the normalised score */
} ix_pair;

#endif
