#include "score/encoders.h"

#include <string.h>

static const struct {
    const char *name;
    uint32_t rows, cols;
} KNOWN[IX_ENCODERS] = {
    [IX_PHASE_1] = {"irisdex-phase-1", 20, 512},
    [IX_LOG_GABOR_1] = {"irisdex-log-gabor-1", 20, 512},
    [IX_WAVELET_1] = {"irisdex-wavelet-1", 20, 512},
    [IX_PHASE_2] = {"irisdex-phase-2", 46, 256},
};

ix_encoder ix_find_encoder(const char *name, const ix_shape *shape) {
    for (ix_encoder each = IX_FOREIGN + 1; name && each < IX_ENCODERS; each++) {
        bool same_shape = KNOWN[each].rows == shape->rows && KNOWN[each].cols == shape->cols;
        if (same_shape && !strcmp(KNOWN[each].name, name)) return each;
    }
    return IX_FOREIGN;
}

const char *ix_encoder_name(ix_encoder encoder) { return KNOWN[encoder].name; }
