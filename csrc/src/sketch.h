/* Which bits of a template the cascade looks at first. Part of the stored format.
 *
 * A sketch is a lattice of points spread evenly over the whole template. That makes it a fair
 * sample of any pair's agreement, wherever the pair is occluded, and leaves nothing to retrain.
 * The first few points are spread evenly too, so a search may stop at as many as it needs.
 */
#ifndef IX_SKETCH_H
#define IX_SKETCH_H

#include "irisdex_storage.h"
#include "shape.h"

#define IX_POINTS 1536
#define IX_POINT_LINES (IX_POINTS / (8 * IX_LINE))

/* The planes of a block, a line each, with one bit for each of its slots. */
enum {
    IX_MASK_PLANES = 64,                  /* 1 where the first points are masked */
    IX_FIRST_CODE_PLANE = IX_MASK_PLANES, /* the code; noise where it is masked */
    IX_FIRST_CHECK_PLANE = IX_FIRST_CODE_PLANE + IX_POINTS,
    IX_CHECK_PLANES = 32,
    IX_PLANES = IX_FIRST_CHECK_PLANE + IX_CHECK_PLANES
};

typedef struct {
    ix_shape shape;
    bool sketched; /* small shapes are cheap enough to compare whole */
    size_t item_bytes[IRISDEX_ARRAYS];
    struct ix_point {
        uint32_t bit, number;
    } points[IX_POINTS]; /* by ascending bit */
} ix_layout;

irisdex_status ix_make_layout(uint32_t rows, uint32_t cols, ix_layout *out);

/* One bit for each point and each of 64 templates. Transposing one of its matrices turns it
 * into a line of 512 points for each template. */
typedef struct {
    _Alignas(IX_LINE) uint64_t matrices[IX_POINT_LINES][64][IX_WORDS];
} ix_samples;

/* Bit t is template t's. */
static inline uint64_t *ix_samples_at(ix_samples *samples, uint32_t point) {
    return &samples->matrices[point / 512][point % 64][point / 64 % IX_WORDS];
}

/* `templates` are padded. One without codes counts as all zeros, mask too. */
void ix_sample(const ix_kernels *kernel, const ix_layout *layout, const ix_rows templates[64],
               ix_samples *codes, ix_samples *masks);

#endif
