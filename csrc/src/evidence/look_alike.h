/* Whether two templates agree because of the iris, or because of a dirty camera or a printed lens.
 * docs/look-alikes.md has the method, and what it was measured on. */
#ifndef IX_LOOK_ALIKE_H
#define IX_LOOK_ALIKE_H

#include "evidence/pair.h"
#include "score/encoders.h"

/* The share of the pair's agreement that is the iris's own, from 0 to 1. It is the same whichever
 * of the two is the probe. */
double ix_own_share(ix_encoder encoder, const ix_pair *pair);

#endif
