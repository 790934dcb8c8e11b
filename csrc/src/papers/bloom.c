/* The column-to-index transform and the DS score. */
#include <stdlib.h>
#include <string.h>

#include "base/team.h"
#include "score/options.h"

enum { RUN = 256 }; /* pairs in one task */

typedef struct {
    ix_shape shape;
    uint32_t width, height, bands, blocks, words;
} layout;

static irisdex_status make_layout(uint32_t rows, uint32_t cols, uint32_t width, uint32_t height,
                                  layout *out) {
    ix_shape shape;
    IX_TRY(ix_make_shape(rows, cols, &shape));
    IX_REQUIRE(width > 0 && height > 0 && height <= IRISDEX_BLOOM_MAX_HEIGHT);
    if (height > rows) {
        ix_fail(IRISDEX_INVALID, "a block of height %u needs as many rows, but the codes have %u",
                height, rows);
        return IRISDEX_INVALID;
    }
    width = IX_MIN(width, cols);
    *out = (layout){shape,
                    width,
                    height,
                    IX_CEIL_DIV(rows, height),
                    IX_CEIL_DIV(cols, width),
                    IX_CEIL_DIV(1u << height, 64)};
    return IRISDEX_OK;
}

irisdex_status irisdex_bloom_layout(uint32_t rows, uint32_t cols, uint32_t width, uint32_t height,
                                    uint32_t *filters, uint32_t *words) {
    layout plan;
    IX_REQUIRE(filters && words);
    IX_TRY(make_layout(rows, cols, width, height, &plan));
    *filters = plan.bands * plan.blocks, *words = plan.words;
    return IRISDEX_OK;
}

/* To one byte a bit. The product holds a copy of the byte for each of its bits. */
static void unpack(const uint8_t *packed, size_t bytes, uint8_t *out) {
    for (size_t i = 0; i < bytes; i++) {
        uint64_t bits = packed[i] * UINT64_C(0x8040201008040201) >> 7 & UINT64_MAX / 255;
        memcpy(out + 8 * i, &bits, sizeof bits);
    }
}

/* `scratch` takes two numbers a column, then two bytes a bit. */
static void transform(const ix_kernels *kernel, const layout *plan, ix_rows source, uint32_t turn,
                      uint32_t *scratch, uint64_t *out) {
    uint32_t cols = plan->shape.cols, height = plan->height;
    uint32_t *indices = scratch, *usable = scratch + cols;
    uint8_t *code = (uint8_t *)(usable + cols), *mask = code + 8 * plan->shape.bytes;
    unpack(source.codes, plan->shape.bytes, code);
    if (source.masks) unpack(source.masks, plan->shape.bytes, mask);

    for (uint32_t band = 0; band < plan->bands; band++) {
        size_t top = band ? (uint64_t)band * (plan->shape.rows - height) / (plan->bands - 1) : 0;
        kernel->papers.column_indices(code + top * cols, cols, height, indices);
        memset(usable, 0, cols * sizeof *usable);
        for (size_t row = top; source.masks && row < top + height; row++) {
            for (size_t col = 0; col < cols; col++) usable[col] += mask[row * cols + col];
        }
        for (uint32_t start = 0; start < cols; start += plan->width, out += plan->words) {
            memset(out, 0, plan->words * sizeof *out);
            for (uint32_t col = start; col < IX_MIN(start + plan->width, cols); col++) {
                uint32_t from = col < turn ? col + cols - turn : col - turn;
                uint64_t kept = !source.masks || 3 * usable[from] >= height;
                out[indices[from] / 64] |= kept << indices[from] % 64;
            }
        }
    }
}

irisdex_status irisdex_bloom_transform(const irisdex_templates *templates, uint32_t width,
                                       uint32_t height, int32_t shift, uint64_t *out) {
    layout plan;
    ix_shape shape;
    IX_TRY(ix_shape_of(templates, &shape));
    IX_TRY(make_layout(shape.rows, shape.cols, width, height, &plan));
    uint64_t each = (uint64_t)plan.bands * plan.blocks * plan.words;
    IX_REQUIRE((out || !templates->count) && templates->count <= SIZE_MAX / sizeof *out / each);
    const ix_kernels *kernel = ix_kernel();
    if (!kernel) return IRISDEX_INVALID;

    uint32_t *scratch = malloc(2 * (shape.cols * sizeof *scratch + 8 * shape.bytes));
    if (!scratch) return IX_NO_MEMORY;
    uint32_t turn = (uint32_t)(shift % (int32_t)shape.cols + (int32_t)shape.cols) % shape.cols;
    for (size_t i = 0; i < templates->count; i++) {
        transform(kernel, &plan, ix_template(templates, &shape, i), turn, scratch, out + i * each);
    }
    free(scratch);
    return IRISDEX_OK;
}

typedef struct {
    const ix_kernels *kernel;
    const irisdex_filters *probes, *nodes;
    const uint64_t *pairs;
    size_t count;
    double *scores;
} scoring;

static irisdex_status score_run(void *context, ix_member member, uint64_t task) {
    const scoring *all = context;
    size_t filters = all->nodes->filters, words = all->nodes->words, each = filters * words;
    size_t first = (size_t)task * RUN, end = IX_MIN(first + RUN, all->count);
    for (size_t i = first; i < end; i++) {
        const uint64_t *pair = all->pairs + 2 * i, *next = i + 1 < end ? pair + 2 : pair;
        if (pair[0] >= all->probes->count || IX_MAX(pair[1], next[1]) >= all->nodes->count) {
            return ix_fail(IRISDEX_INVALID, "a pair names a probe or a node past the last");
        }
        all->scores[i] = all->kernel->papers.dissimilarity(
            all->probes->bits + pair[0] * each, all->nodes->bits + pair[1] * each,
            all->nodes->bits + next[1] * each, filters, words);
    }
    return ix_advance(member, end - first);
}

irisdex_status irisdex_bloom_scores(const irisdex_filters *probes, const irisdex_filters *nodes,
                                    const uint64_t *pairs, size_t count,
                                    const irisdex_options *options, double *scores) {
    IX_REQUIRE(probes && nodes);
    uint32_t words = nodes->words;
    if (probes->filters != nodes->filters || probes->words != words) {
        return ix_fail(IRISDEX_INVALID, "expected %u filters of %u words, got %u of %u",
                       nodes->filters, words, probes->filters, probes->words);
    }
    IX_REQUIRE(words && !(words & (words - 1)) && words <= (1u << IRISDEX_BLOOM_MAX_HEIGHT) / 64);
    irisdex_options read;
    IX_TRY(ix_read_options(options, &(ix_shape){0}, &read));
    if (!count) return IRISDEX_OK;
    IX_REQUIRE(probes->bits && nodes->bits && pairs && scores);
    scoring all = {ix_kernel(), probes, nodes, pairs, count, scores};
    if (!all.kernel) return IRISDEX_INVALID;

    uint32_t threads = ix_threads_for(0.3 * (double)count * nodes->filters * words, read.threads);
    return ix_run(&(ix_job){score_run, &all, IX_CEIL_DIV(count, RUN), threads, count, read.progress,
                            read.context});
}
