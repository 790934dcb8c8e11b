#include "evidence/calibration.h"

#include "evidence/groups.h"
#include "irisdex_storage.h"

/* The fields are those of ix_model. `threshold` is the curve of its groups. */
typedef struct {
    double shift_rate, unmasked_offset;
    ix_curve masked, unmasked, threshold, typical;
} calibration;

/* `python bench/calibrate.py fit ENCODER` makes each entry from real impostors, and says how. */
static const calibration CALIBRATIONS[IX_ENCODERS] = {
    [IX_PHASE_1] = {
        .shift_rate = 0.13,
        .unmasked_offset = 0,
        .masked = {0.2901, 1.238, 0.007},
        .unmasked = {0.1981, 1.242, 0.007591},
        .threshold = {0.0003489, 0.01382, 0.008716},
        .typical = {0.001022, 0.0128, 0.005281},
    },
    [IX_LOG_GABOR_1] = {
        .shift_rate = 0.10,
        .unmasked_offset = 0,
        .masked = {0.4799, 1.418, 0.007},
        .unmasked = {0.5008, 1.404, 0.0134},
        .threshold = {0.01009, 0.01706, 0.0409},
        .typical = {0.002744, 0.01766, 0.02862},
    },
    [IX_WAVELET_1] = {
        .shift_rate = 0.15,
        .unmasked_offset = 0,
        .masked = {0.2517, 1.248, 0.007},
        .unmasked = {0.1995, 1.25, 0.007},
        .threshold = {0.006622, 0.01265, 0.02102},
        .typical = {0.001936, 0.0123, 0.01977},
    },
    [IX_PHASE_2] = {0.23, 0.0652, {0.3, 1.45, 0.01}, {0.3, 1.45, 0.02}, {0.002, 0.0117, 0.012}, {0.001, 0.0115, 0}},
};

/* The constants cover the variety of real eyes. A code this much worse did not come from one. */
#define UNLIKE_REAL_EYES 1.4

static ix_curve curve_for(const calibration *own, const ix_model *model,
                          const ix_autocorrelation *code) {
    ix_curve usual = own->threshold;
    if (code->unmasked) usual.centre += own->unmasked_offset;
    ix_curve its_own = ix_own_kind_curve(model, code);
    bool unlike = ix_curve_at(its_own, IX_FAR_Z) > UNLIKE_REAL_EYES * ix_curve_at(usual, IX_FAR_Z);
    return unlike ? its_own : usual;
}

irisdex_status ix_calibrated_model(ix_encoder encoder, const irisdex_templates *sample,
                                   ix_model *out) {
    const ix_kernels *kernel = ix_kernel();
    if (!kernel) return IRISDEX_INVALID;
    const calibration *own = &CALIBRATIONS[encoder];
    *out = (ix_model){.encoder = encoder,
                      .masked = own->masked,
                      .unmasked = own->unmasked,
                      .unmasked_offset = own->unmasked_offset,
                      .usual_deviation = own->typical.spread / own->masked.spread,
                      .shift_rate = own->shift_rate,
                      .typical = own->typical};
    IX_TRY(ix_shape_of(sample, &out->shape));

    ix_curve curves[IRISDEX_SAMPLE] = {own->threshold};
    for (size_t i = 0; i < sample->count; i++) {
        ix_autocorrelation code;
        ix_autocorrelate(kernel, &out->shape, ix_template(sample, &out->shape, i), &code);
        curves[i] = curve_for(own, out, &code);
    }
    ix_set_groups(out, curves, IX_MAX(sample->count, 1));
    return IRISDEX_OK;
}
