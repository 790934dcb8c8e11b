/* Every probe against every reference. */
#include <stdlib.h>
#include <string.h>

#include "base/heap.h"
#include "base/team.h"
#include "score/options.h"
#include "score/probe.h"

enum { RUN = 4096 }; /* templates that a task compares with one rolled template */

typedef struct {
    ix_probe probe;
    uint8_t *tile;
} worker;

/* Rolling costs some twenty comparisons, so the smaller batch is the one rolled. */
typedef struct {
    const irisdex_templates *rolled, *fixed;
    bool reversed;
    ix_shape shape;
    irisdex_options options;
    worker *workers;
    irisdex_comparison *out;
} comparing;

static irisdex_status start_worker(const comparing *all, worker *self) {
    IX_TRY(ix_probe_init(&self->probe, &all->shape, &all->options));
    self->probe.reversed = all->reversed;
    self->tile = ix_lines_alloc(2 * IX_TILE * all->shape.stride);
    if (!self->tile) return IX_NO_MEMORY;
    memset(self->tile, 0, 2 * IX_TILE * all->shape.stride);
    return IRISDEX_OK;
}

static ix_rows load_tile(const comparing *all, uint8_t *codes, size_t first, size_t count) {
    size_t stride = all->shape.stride;
    uint8_t *masks = all->fixed->masks ? codes + IX_TILE * stride : NULL;
    for (size_t i = 0; i < count; i++) {
        ix_rows source = ix_template(all->fixed, &all->shape, first + i);
        ix_pad(&all->shape, source.codes, codes + i * stride);
        if (masks) ix_pad(&all->shape, source.masks, masks + i * stride);
    }
    return (ix_rows){codes, masks};
}

static irisdex_status compare_run(void *context, ix_member member, uint64_t task) {
    const comparing *all = context;
    worker *self = &all->workers[member.number];
    if (!self->tile) IX_TRY(start_worker(all, self));
    size_t rolled_count = all->rolled->count, fixed_count = all->fixed->count;
    size_t one = (size_t)(task % rolled_count), first = (size_t)(task / rolled_count) * RUN;
    size_t end = IX_MIN(first + RUN, fixed_count);
    irisdex_comparison *out = all->out + (all->reversed ? one : one * fixed_count);
    size_t step = all->reversed ? rolled_count : 1;

    ix_probe_set(&self->probe, ix_template(all->rolled, &all->shape, one));
    for (size_t at = first; at < end; at += IX_TILE) {
        unsigned count = (unsigned)IX_MIN(end - at, IX_TILE);
        ix_count_tile(&self->probe, load_tile(all, self->tile, at, count), (ix_coming){0});
        for (unsigned i = 0; i < count; i++) out[(at + i) * step] = ix_tile_result(&self->probe, i);
    }
    return ix_advance(member, end - first);
}

irisdex_status irisdex_compare(const irisdex_templates *probes, const irisdex_templates *references,
                               const irisdex_options *options, irisdex_comparison *out) {
    comparing all = {.rolled = probes, .fixed = references, .out = out};
    IX_TRY(ix_shape_of(references, &all.shape));
    IX_TRY(ix_require_shape(probes, &all.shape));
    IX_TRY(ix_read_options(options, &all.shape, &all.options));
    if (!probes->count || !references->count) return IRISDEX_OK;
    IX_REQUIRE(out && probes->count <= SIZE_MAX / sizeof *out / references->count);
    if (references->count < probes->count) {
        all.rolled = references, all.fixed = probes, all.reversed = true;
    }

    uint64_t pairs = (uint64_t)probes->count * references->count;
    double cost = (double)pairs * ix_exact_cost(&all.shape, (uint32_t)all.options.max_shift);
    uint32_t threads = ix_threads_for(cost, all.options.threads);
    all.workers = calloc(threads, sizeof *all.workers);
    if (!all.workers) return IX_NO_MEMORY;
    irisdex_status status = ix_run(&(ix_job){
        compare_run, &all, (uint64_t)all.rolled->count * IX_CEIL_DIV(all.fixed->count, RUN),
        threads, pairs, all.options.progress, all.options.context});
    for (uint32_t i = 0; i < threads; i++) {
        ix_probe_free(&all.workers[i].probe);
        ix_lines_free(all.workers[i].tile);
    }
    free(all.workers);
    return status;
}
