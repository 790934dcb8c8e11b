/* A second look at a pair: how alike it is if each part of the iris may be a little out of place.
 * docs/second-look.md has the method, and how its strengths were measured. */
#ifndef IX_SECOND_LOOK_H
#define IX_SECOND_LOOK_H

#include "evidence/pair.h"
#include "score/encoders.h"

bool ix_has_second_look(ix_encoder encoder);

/* The strength of two masked templates of such an encoder, where `shift` is the best of
 * -max_shift..max_shift for `probe`. Swapping the two and negating the shift changes nothing. */
double ix_second_look(const ix_kernels *kernel, ix_encoder encoder, ix_rows probe, ix_rows stored,
                      int32_t shift, uint32_t max_shift);

#endif
