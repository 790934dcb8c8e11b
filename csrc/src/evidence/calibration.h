/* The impostor models of irisdex's own encoders, which are constants. */
#ifndef IX_CALIBRATION_H
#define IX_CALIBRATION_H

#include "evidence/model.h"

/* `encoder` is not IX_FOREIGN, and makes templates of this shape. Of a sample of so many `people`,
 * `unmasked` have been stripped of their masks; that bears on thresholds alone. */
ix_model ix_calibrated_model(ix_encoder encoder, const ix_shape *shape, size_t people,
                             size_t unmasked);

#endif
