/* Turning a code so far that it says nothing about itself. */
#ifndef IX_RING_H
#define IX_RING_H

#include "score/shape.h"

typedef struct {
    uint32_t rows, cols;
    uint32_t far; /* columns past which neither a head's tilt nor a filter's reach extends */
} ix_ring;

/* Rows too short to turn far are joined into one. */
static inline ix_ring ix_ring_of(const ix_shape *shape) {
    uint32_t cols = shape->cols < 32 ? shape->bits : shape->cols;
    return (ix_ring){shape->bits / cols, cols, IX_MAX(cols / 8, IX_MIN(cols / 4, 16))};
}

#endif
