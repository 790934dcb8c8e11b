#include "evidence/calibration.h"

/* The fields are those of ix_model, with the curves of its two groups spelt out. */
typedef struct {
    double shift_rate, unmasked_offset;
    ix_curve masked, unmasked, masked_group, unmasked_group, typical;
} calibration;

/* `python bench/calibrate.py fit ENCODER` makes each entry from real impostors, and says how. */
static const calibration CALIBRATIONS[IX_ENCODERS] = {
    [IX_PHASE_1] = {
        .shift_rate = 0.13,
        .unmasked_offset = 0,
        .masked = {0.2901, 1.238, 0.005},
        .unmasked = {0.1981, 1.242, 0.005591},
        .masked_group = {0.0003436, 0.01382, 0.00665},
        .unmasked_group = {0.0004355, 0.01295, 0.006854},
        .typical = {0.001022, 0.0128, 0.005281},
    },
    [IX_LOG_GABOR_1] = {
        .shift_rate = 0.10,
        .unmasked_offset = 0,
        .masked = {0.4799, 1.418, 0.005},
        .unmasked = {0.5008, 1.404, 0.0114},
        .masked_group = {0.009297, 0.01749, 0.03503},
        .unmasked_group = {0.009682, 0.01619, 0.04727},
        .typical = {0.002744, 0.01766, 0.02862},
    },
    [IX_WAVELET_1] = {
        .shift_rate = 0.15,
        .unmasked_offset = 0,
        .masked = {0.2517, 1.248, 0.005},
        .unmasked = {0.1995, 1.25, 0.005},
        .masked_group = {0.006753, 0.01251, 0.02148},
        .unmasked_group = {0.005771, 0.01296, 0.01417},
        .typical = {0.001936, 0.0123, 0.01977},
    },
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
