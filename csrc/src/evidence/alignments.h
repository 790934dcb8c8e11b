/* How well two templates agree if each sector of the iris may be a little out of place. */
#ifndef IX_ALIGNMENTS_H
#define IX_ALIGNMENTS_H

#include "score/shape.h"

/* How an encoder lays its code out: two rows, or bands, at each depth from the pupil outwards. */
typedef struct {
    uint32_t cols, depths;
    float depth_step;        /* chance that the next sector slips a depth inwards; also outwards */
    bool unequal_bands;      /* the bands differ in scale, so either may be the better one */
    double band_correlation; /* between strangers' agreements in the two bands */
} ix_geometry;

/* An order of masked templates by their bits alone. */
bool ix_comes_first(ix_rows one, ix_rows other, size_t bytes);

/* About in standard deviations of strangers, for two masked templates near the probe's `shift`.
 * Swapping the two and negating the shift changes nothing. */
double ix_aligned_agreement(const ix_kernels *kernel, const ix_geometry *geometry, ix_rows probe,
                            ix_rows stored, int32_t shift);

#endif
