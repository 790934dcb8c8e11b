/* Which bits of a template the cascade looks at first. Part of the stored format.
 *
 * A sketch is a lattice of points spread evenly over the whole template. That makes it a fair
 * sample of any pair's agreement, wherever the pair is occluded, and leaves nothing to retrain.
 * The first few points are spread evenly too, so a search may stop at as many as it needs.
 */
#ifndef IX_SKETCH_H
#define IX_SKETCH_H

#include "irisdex_storage.h"
#include "score/encoders.h"

/* Every search reads the first points of all slots, so these are stored as planes: a line holds
 * one point of a block's 512 slots. It reads the rest for few slots, so these are stored as each
 * slot's own line, its tail. Where the template is masked, the stored bit is noise. */
enum {
    IX_PLANE_POINTS = 1024,
    IX_TAIL_POINTS = 448,
    IX_POINTS = IX_PLANE_POINTS + IX_TAIL_POINTS,
    IX_POINT_LINES = 3,
    IX_MASK_POINTS = 64, /* the first points, where a 1 is also stored if they are masked */
    IX_TAIL_MASK_WORD = IX_TAIL_POINTS / 64
};

/* The lines of a block. It starts with the mask points' planes. */
enum {
    IX_FIRST_CODE_PLANE = IX_MASK_POINTS,
    IX_FIRST_CHECK_PLANE = IX_FIRST_CODE_PLANE + IX_PLANE_POINTS,
    IX_CHECK_PLANES = 32,
    IX_PLANES = IX_FIRST_CHECK_PLANE + IX_CHECK_PLANES,
    IX_BLOCK_LINES = IX_PLANES + IRISDEX_BLOCK /* the tails follow the planes */
};

typedef struct {
    ix_shape shape;
    ix_encoder encoder;
    uint32_t sketch; /* its version */
    bool sketched;   /* small shapes are cheap enough to compare whole */
    size_t item_bytes[IRISDEX_ARRAYS];
    struct ix_point {
        uint32_t bit, number;
    } points[IX_POINTS]; /* by ascending bit */
} ix_layout;

irisdex_status ix_make_layout(const irisdex_kind *kind, ix_layout *out);

static inline irisdex_kind ix_kind_of(const ix_layout *layout) {
    return (irisdex_kind){layout->shape.rows, layout->shape.cols, ix_encoder_name(layout->encoder),
                          layout->sketch};
}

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
