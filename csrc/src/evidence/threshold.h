/* The default threshold: from a sample of codes to the score that impostors rarely reach. */
#ifndef IX_THRESHOLD_H
#define IX_THRESHOLD_H

#include "irisdex.h"

/* Passes spread * z + tail * z * z as often as a standard normal value passes z. */
typedef struct {
    double spread, tail;
} ix_scatter;

/* At one shift, different eyes score 0.5 - centre, less the larger of two scatters. Plain data:
 * the index copies it about. */
typedef struct {
    double centre;
    ix_scatter texture, eyelids;
    uint32_t cols;
} ix_model;

/* `sample` holds 0 to IRISDEX_SAMPLE templates, in an order set by their bits. */
irisdex_status ix_fit_model(const irisdex_templates *sample, ix_model *out);

/* The score that one comparison of different eyes reaches with at most the chance `rate`. */
double ix_model_threshold(const ix_model *model, double rate, uint32_t max_shift);

#endif
