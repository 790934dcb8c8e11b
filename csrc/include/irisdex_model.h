/* The impostor model: how different eyes score, and so what a score is worth.
 * The rules at the top of irisdex.h apply. */
#ifndef IRISDEX_MODEL_H
#define IRISDEX_MODEL_H

#include "irisdex.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Plain data, which may be copied or sent to a process with the same version of the library. */
typedef struct irisdex_model {
    double figures[64];
} irisdex_model;

/* The model that an index's searches use. */
IRISDEX_API irisdex_status irisdex_index_model(const irisdex_index *index, irisdex_model *out);

/* The threshold that meets the options' rates in a search of their `comparisons`. */
IRISDEX_API irisdex_status irisdex_model_threshold(const irisdex_model *model,
                                                   const irisdex_options *options, double *out);

#ifdef __cplusplus
}
#endif
#endif
