#include "sketch.h"

#include <string.h>

#define FEWEST_SKETCHED_BITS 2048

/* Points are numbered in golden-ratio steps, so that the first few are also spread evenly. */
#define NUMBER_STEP 21 /* the inverse of 317 modulo 512 */
#define ROW_STAGGER 40503 /* the golden ratio, in 65536ths of the gap between points */

static void place_points(ix_layout *layout) {
    ix_shape shape = layout->shape;
    struct ix_point *next = layout->points;
    for (uint64_t row = 0; row < shape.rows; row++) {
        uint64_t first = row * IX_POINTS / shape.rows;
        uint64_t count = (row + 1) * IX_POINTS / shape.rows - first;
        uint64_t stagger = row * ROW_STAGGER % 65536;
        for (uint64_t half = 0; half < 2 * count; half++) {
            uint64_t col = (half * 32768 + stagger % 32768) * shape.cols / (count * 65536);
            *next++ = (struct ix_point){(uint32_t)(row * shape.cols + col),
                                        (uint16_t)((half + stagger / 32768) % 2),
                                        (uint16_t)((first + half / 2) * NUMBER_STEP % IX_POINTS)};
        }
    }
}

irisdex_status ix_make_layout(uint32_t rows, uint32_t cols, ix_layout *out) {
    IX_TRY(ix_make_shape(rows, cols, &out->shape));
    out->sketched = out->shape.bits >= FEWEST_SKETCHED_BITS;
    out->item_bytes[IRISDEX_CODES] = out->item_bytes[IRISDEX_MASKS] = out->shape.stride;
    out->item_bytes[IRISDEX_ENTRIES] = 16;
    out->item_bytes[IRISDEX_SKETCHES] = out->sketched ? IX_SKETCH_BYTES : 0;
    out->item_bytes[IRISDEX_PLANES] = out->sketched ? IX_PLANES * IX_LINE : 0;
    if (out->sketched) place_points(out);
    return IRISDEX_OK;
}

/* A NULL start reads as zeros, or as ones if its bit of `ones` is set. */
static void sample_bits(const ix_kernels *kernel, const ix_layout *layout,
                        const uint8_t *const starts[64], uint64_t ones,
                        uint64_t out[IX_LATTICES][64][IX_WORDS]) {
    _Alignas(IX_LINE) uint64_t matrix[64][IX_WORDS];
    const struct ix_point *point = layout->points, *end = point + IX_LATTICES * IX_POINTS;
    while (point < end) {
        uint32_t line = point->bit / (8 * IX_LINE);
        for (int t = 0; t < 64; t++) {
            if (starts[t]) {
                memcpy(matrix[t], starts[t] + line * IX_LINE, IX_LINE);
            } else {
                memset(matrix[t], 0, IX_LINE);
            }
        }
        kernel->transpose(matrix);
        for (; point < end && point->bit / (8 * IX_LINE) == line; point++) {
            /* Bytes are packed high bit first, hence the 7. */
            uint64_t word = matrix[(point->bit % 64) ^ 7][point->bit / 64 % IX_WORDS];
            out[point->lattice][point->number % 64][point->number / 64] = word | ones;
        }
    }
}

void ix_sample(const ix_kernels *kernel, const ix_layout *layout, const ix_rows templates[64],
               ix_samples *out) {
    const uint8_t *codes[64], *masks[64];
    uint64_t without_mask = 0;
    for (int t = 0; t < 64; t++) {
        codes[t] = templates[t].codes, masks[t] = templates[t].masks;
        without_mask |= (uint64_t)(codes[t] && !masks[t]) << t;
    }
    sample_bits(kernel, layout, codes, 0, out->codes);
    sample_bits(kernel, layout, masks, without_mask, out->masks);
}

void ix_write_sketches(const ix_kernels *kernel, ix_samples *samples, int lattice,
                       uint8_t *const out[64]) {
    kernel->transpose(samples->codes[lattice]);
    kernel->transpose(samples->masks[lattice]);
    for (int t = 0; t < 64; t++) {
        if (!out[t]) continue;
        memcpy(out[t], samples->codes[lattice][t], IX_LINE);
        memcpy(out[t] + IX_LINE, samples->masks[lattice][t], IX_LINE);
    }
}
