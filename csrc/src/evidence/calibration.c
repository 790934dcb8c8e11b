#include "evidence/calibration.h"

/* The fields are those of ix_model, with the curves of its two groups spelt out. */
typedef struct {
    double shift_rate, unmasked_offset;
    ix_curve masked, unmasked, masked_group, unmasked_group, typical;
} calibration;

/* `python bench/calibrate.py fit ENCODER` makes each entry from real impostors, and says how. */
static const calibration CALIBRATIONS[IX_ENCODERS] = {
    [IX_PHASE_1] = {0.14, 0, {0.1, 1.3, 0.01}, {0.1, 1.3, 0.02}, {0.001, 0.0137, 0.01}, {0.001, 0.013, 0.03}, {0, 0.013, 0}},
    [IX_LOG_GABOR_1] = {0.12, 0, {0.2, 1.55, 0.01}, {0.2, 1.55, 0.03}, {0.002, 0.022, 0.015}, {0.002, 0.022, 0.03}, {0, 0.02, 0}},
    [IX_WAVELET_1] = {0.17, 0, {0.1, 1.3, 0.01}, {0.1, 1.3, 0.02}, {0.001, 0.015, 0.01}, {0.001, 0.015, 0.02}, {0, 0.0135, 0}},
    [IX_PHASE_2] = {0.23, 0.0652, {0.3, 1.45, 0.01}, {0.3, 1.45, 0.02}, {0.002, 0.0117, 0.012}, {0.067, 0.0105, 0.015}, {0.001, 0.0115, 0}},
};

ix_model ix_calibrated_model(ix_encoder encoder, const ix_shape *shape, size_t people,
                             size_t unmasked) {
    const calibration *own = &CALIBRATIONS[encoder];
    ix_model model = {.shape = *shape,
                      .encoder = encoder,
                      .masked = own->masked,
                      .unmasked = own->unmasked,
                      .unmasked_offset = own->unmasked_offset,
                      .shift_rate = own->shift_rate,
                      .groups = {{1, own->masked_group}},
                      .typical = own->typical};
    size_t least_for_a_kind = people >= IX_MANY_EYES ? 2 : 1;
    if (unmasked < least_for_a_kind) return model;
    /* The masked group keeps its whole share: stripped codes also meet masked probes. */
    model.groups[1] = model.groups[0];
    model.groups[0] = (ix_group){(double)unmasked / (double)people, own->unmasked_group};
    return model;
}
