/* A second look at a pair that scores well, and the strength of what it finds.
 * docs/second-look.md has the method, and how its strengths were measured. */
#ifndef IX_SECOND_LOOK_H
#define IX_SECOND_LOOK_H

#include "evidence/alignments.h"
#include "evidence/pair.h"
#include "score/encoders.h"

/* Only masked templates of our own encoders can have one. The calls below need it. */
bool ix_has_second_look(ix_encoder encoder, const ix_pair *pair);

const ix_geometry *ix_geometry_of(ix_encoder encoder);

/* The strength of two templates, where `shift` is the best of -max_shift..max_shift for `probe`.
 * Swapping the two and negating the shift changes nothing. */
double ix_second_look(const ix_kernels *kernel, ix_encoder encoder, ix_rows probe, ix_rows stored,
                      int32_t shift, uint32_t max_shift);

/* A quick guess of that strength, which is seldom too low. It steers searches, and promises
 * nothing. */
double ix_glance(ix_encoder encoder, const ix_pair *pair);

#endif
