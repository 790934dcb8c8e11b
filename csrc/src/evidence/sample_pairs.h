/* Impostor pairs from a sample that has no labels. Every value here is a pair's standardised
 * similarity at one shift, (similarity - mean) / deviation; model.h explains the terms. */
#ifndef IX_SAMPLE_PAIRS_H
#define IX_SAMPLE_PAIRS_H

#include "evidence/histogram.h"
#include "evidence/model.h"

typedef struct {
    const ix_kernels *kernel;
    ix_shape shape;
    size_t count;
    ix_rows rows; /* padded, with masks, and followed by a tile of zeros */
    ix_autocorrelation *autocorrelations;
} ix_sample_codes;

/* Copies at least one template. Free the copy even if this fails. */
irisdex_status ix_sample_codes_init(ix_sample_codes *sample, const irisdex_templates *templates);
void ix_sample_codes_free(ix_sample_codes *sample);

/* Pairs that are turned far against one another, each code with itself too. They are unrelated
 * even if they are of one eye. */
irisdex_status ix_turned_pairs(const ix_sample_codes *sample, ix_histogram *out);

/* Pairs of different eyes as they were stored, which also show what all eyes share. `turned` is
 * the turned pairs' curve. Sets repeated[i] if code i seems to be of the same eye as an earlier
 * one, and leaves those codes out. Pairs without masks are rid of their eyelid widening. */
irisdex_status ix_unturned_pairs(const ix_sample_codes *sample, ix_curve turned,
                                 double eyelid_spread, bool *repeated, ix_histogram *out);

#endif
