/* Which bits of a template the cascade looks at first. Part of the stored format.
 *
 * There are two lattices of IX_POINTS bits, each spread evenly over the whole template and lying
 * between the points of the other. An even spread makes them a fair sample of any pair's
 * agreement, wherever that pair is occluded, and nothing has to be trained or rebuilt.
 */
#ifndef IX_SKETCH_H
#define IX_SKETCH_H

#include "irisdex_storage.h"
#include "shape.h"

#define IX_POINTS 512
#define IX_SKETCH_BYTES (2 * IX_LINE)

enum { IX_PLANE_LATTICE, IX_SKETCH_LATTICE, IX_LATTICES };

/* The planes of a block, a line each, with one bit for each of its slots. */
enum {
    IX_MASK_PLANES = 64,                          /* 1 where the first points are masked */
    IX_FIRST_CODE_PLANE = IX_MASK_PLANES,         /* the code; noise where it is masked */
    IX_FIRST_CHECK_PLANE = IX_FIRST_CODE_PLANE + IX_POINTS,
    IX_CHECK_PLANES = 32,
    IX_PLANES = IX_FIRST_CHECK_PLANE + IX_CHECK_PLANES
};

typedef struct {
    ix_shape shape;
    bool sketched; /* small shapes are cheap enough to compare whole */
    size_t item_bytes[IRISDEX_ARRAYS];
    struct ix_point {
        uint32_t bit;
        uint16_t lattice, number;
    } points[IX_LATTICES * IX_POINTS]; /* by ascending bit */
} ix_layout;

irisdex_status ix_make_layout(uint32_t rows, uint32_t cols, ix_layout *out);

/* Up to 64 templates at the lattice points. Bit t of [p % 64][p / 64] is template t's at point
 * p; once transposed, row t is that template's line. */
typedef struct {
    _Alignas(IX_LINE) uint64_t codes[IX_LATTICES][64][IX_WORDS];
    uint64_t masks[IX_LATTICES][64][IX_WORDS];
} ix_samples;

/* `templates` are padded. One without codes counts as all zeros, mask too. */
void ix_sample(const ix_kernels *kernel, const ix_layout *layout, const ix_rows templates[64],
               ix_samples *out);

/* Transposes one lattice, and writes each template's sketch where `out` is not NULL. */
void ix_write_sketches(const ix_kernels *kernel, ix_samples *samples, int lattice,
                       uint8_t *const out[64]);

#endif
