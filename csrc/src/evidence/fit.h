/* The impostor model of foreign codes. */
#ifndef IX_FIT_H
#define IX_FIT_H

#include "evidence/model.h"

/* `sample` holds 0 to IRISDEX_SAMPLE templates, one a person, in an order set by their bits. */
irisdex_status ix_fit_model(const irisdex_templates *sample, ix_model *out);

#endif
