/* The impostor models of irisdex's own encoders, which are constants. */
#ifndef IX_CALIBRATION_H
#define IX_CALIBRATION_H

#include "evidence/model.h"

/* `encoder` is not IX_FOREIGN. `sample` is as for ix_fit_model. It bears on thresholds alone, and
 * only if its codes were stripped of their masks or are unlike any that real eyes give. */
irisdex_status ix_calibrated_model(ix_encoder encoder, const irisdex_templates *sample,
                                   ix_model *out);

#endif
