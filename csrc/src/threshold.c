#include "threshold.h"

#include <math.h>

irisdex_status ix_fit_model(const irisdex_templates *sample, ix_model *out) {
    out->spread = 2 / sqrt((double)sample->rows * sample->cols);
    return IRISDEX_OK;
}

double ix_model_threshold(const ix_model *model, double rate, uint32_t max_shift) {
    double threshold = 0.5 - model->spread * sqrt(-2 * log(rate / (2 * max_shift + 1)));
    return fmax(0, fmin(threshold, 0.37));
}
