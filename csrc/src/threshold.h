/* The default threshold: from a sample of codes to the score that impostors rarely reach. */
#ifndef IX_THRESHOLD_H
#define IX_THRESHOLD_H

#include "irisdex.h"

/* Plain data: the index copies it about. */
typedef struct {
    double spread;
} ix_model;

/* `sample` holds 0 to IRISDEX_SAMPLE templates with masks, in an order set by their bits. */
irisdex_status ix_fit_model(const irisdex_templates *sample, ix_model *out);

/* The score that one comparison of different eyes reaches with at most the chance `rate`. */
double ix_model_threshold(const ix_model *model, double rate, uint32_t max_shift);

#endif
