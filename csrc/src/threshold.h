/* The default threshold: from a sample of codes to the score that impostors rarely reach. */
#ifndef IX_THRESHOLD_H
#define IX_THRESHOLD_H

#include "irisdex.h"

/* At one shift, different eyes score below 0.5 - centre - spread * z - tail * z * z no more
 * often than a standard normal value exceeds z. Plain data: the index copies it about. */
typedef struct {
    double centre, spread, tail;
    uint32_t cols;
} ix_model;

/* `sample` holds 0 to IRISDEX_SAMPLE templates, in an order set by their bits. */
irisdex_status ix_fit_model(const irisdex_templates *sample, ix_model *out);

/* The score that one comparison of different eyes reaches with at most the chance `rate`. */
double ix_model_threshold(const ix_model *model, double rate, uint32_t max_shift);

#endif
