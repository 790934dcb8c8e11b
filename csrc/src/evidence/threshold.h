/* The default threshold: from a sample of codes to the score that impostors rarely reach. */
#ifndef IX_THRESHOLD_H
#define IX_THRESHOLD_H

#include "evidence/pair.h"
#include "score/encoders.h"

/* Passes spread * z + tail * z * z as often as a standard normal value passes z. */
typedef struct {
    double spread, tail;
} ix_scatter;

/* At one shift, different eyes score 0.5 - centre, less the larger of two scatters. Plain data:
 * the index copies it about. */
typedef struct {
    double centre;
    ix_scatter texture, eyelids;
    ix_shape shape;
    ix_encoder encoder;
} ix_model;

_Static_assert(sizeof(ix_model) <= sizeof(irisdex_model), "callers hold a model as bytes");

/* `sample` holds 0 to IRISDEX_SAMPLE templates, in an order set by their bits. */
irisdex_status ix_fit_model(const irisdex_templates *sample, ix_model *out);

/* The score that one comparison of different eyes reaches with at most the chance `rate`. */
double ix_model_threshold(const ix_model *model, double rate, uint32_t max_shift);

/* The score that this share of impostors reach. It steers searches, and promises nothing. */
double ix_model_quantile(const ix_model *model, double share, uint32_t max_shift);

/* -log10 of the chance that an impostor's score is as good as this pair's. */
double ix_score_strength(const ix_model *model, const ix_pair *pair);

/* The chance of a false match that the options allow each of so many comparisons. */
double ix_allowed_rate(const irisdex_options *options, double comparisons);

#endif
