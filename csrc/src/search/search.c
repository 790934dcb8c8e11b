/* Shares a search among threads: probes go in groups that visit each block together while it is
 * in the cache, and a task is one group on one run of blocks. */
#include <stdlib.h>

#include "base/team.h"
#include "index/integrity.h"
#include "score/options.h"
#include "search/cascade.h"

#define GROUP_BYTES ((size_t)4 << 20)
#define MOST_IN_GROUP 32
#define TASKS_A_THREAD 16
#define ADVANCE_BITS (UINT64_C(1) << 27) /* compared between reports of progress */

/* Nanoseconds, as in plan.c. Planning has room to spare: where it is close, exact is better. */
#define PLANNING_TIME 100e3
#define USUAL_SLOT_TIME 3.0

#define EASY_THRESHOLD 0.405    /* below it, nearly every plan is worth following */
#define HOPELESS_THRESHOLD 0.44 /* above it, none is */
#define CASCADE_SHARE 0.6       /* of the exact scan's time, which a plan's forecast must beat */

typedef struct {
    ix_query *queries;
    size_t ready;   /* queries that have their memory */
    size_t count;   /* those in use */
    uint64_t group; /* that they hold, plus one */
    ix_matches found;
} worker;

typedef struct {
    const irisdex_index *index;
    const irisdex_templates *probes; /* NULL: the index's own, from slot results->first_probe */
    irisdex_options options;
    irisdex_results *results;
    uint64_t searched; /* templates */
    double exact_time; /* for one probe */
    bool may_cascade;
    size_t group_size;
    uint64_t runs; /* that a group's blocks are split into */
    worker *workers;
} search;

static irisdex_status add_query(const search *all, worker *self) {
    ix_query *query = &self->queries[self->ready++];
    *query = (ix_query){.index = all->index, .options = &all->options};
    IX_TRY(ix_probe_init(&query->probe, &all->index->layout.shape, &all->options));
    return all->may_cascade ? ix_plan_init(&query->plan, &query->probe) : IRISDEX_OK;
}

static bool is_worth_cascading(const search *all, const ix_plan *plan) {
    double slots = (double)all->index->view.slots;
    if (all->options.method == IRISDEX_CASCADE) return true;
    return slots * plan->cost < CASCADE_SHARE * all->exact_time;
}

/* Makes the next query of the worker's group, unless there is no such probe to search with. */
static irisdex_status load_probe(const search *all, worker *self, uint64_t number) {
    const irisdex_index *index = all->index;
    ix_entry entry = {0};
    if (all->probes) {
        if (all->results->flaws[number]) return IRISDEX_OK;
    } else {
        IX_TRY(ix_verify_slot(index, number));
        entry = ix_entry_at(index, number);
        if (!ix_in_use(entry)) return IRISDEX_OK;
    }
    if (self->count == self->ready) IX_TRY(add_query(all, self));
    ix_query *query = &self->queries[self->count++];
    query->number = number, query->has_id = !all->probes, query->id = entry.id;
    query->first_slot = all->probes ? 0 : number + 1;
    ix_probe_set(&query->probe, all->probes
                                    ? ix_template(all->probes, &index->layout.shape, (size_t)number)
                                    : ix_stored(index, number, entry));
    if (all->may_cascade) {
        ix_plan_make(&query->plan, &index->layout, &query->probe, all->options.threshold);
        query->cascaded = is_worth_cascading(all, &query->plan);
    }
    return IRISDEX_OK;
}

static irisdex_status load_group(const search *all, worker *self, uint64_t group, size_t size) {
    if (self->group == group + 1) return IRISDEX_OK;
    if (!self->queries) {
        self->queries = malloc(all->group_size * sizeof *self->queries);
        if (!self->queries) return IX_NO_MEMORY;
    }
    self->group = group + 1, self->count = 0;
    for (size_t i = 0; i < size; i++) {
        IX_TRY(load_probe(all, self, all->results->first_probe + group * all->group_size + i));
    }
    return IRISDEX_OK;
}

/* The first block from this one on that holds a slot of the subset. */
static uint64_t skip_to_subset(const irisdex_options *options, uint64_t block) {
    if (!options->slots) return block;
    uint64_t at = ix_lower_bound(options->slots, options->slot_count, block * IRISDEX_BLOCK);
    return at < options->slot_count ? options->slots[at] / IRISDEX_BLOCK : UINT64_MAX;
}

/* Progress counts probes times blocks, skipped ones too. */
static irisdex_status scan(const search *all, ix_member member, uint64_t first, uint64_t end,
                           size_t probes) {
    worker *self = &all->workers[member.number];
    uint64_t reported = first, bits = 0;
    for (uint64_t block = first; (block = skip_to_subset(&all->options, block)) < end; block++) {
        IX_TRY(ix_cascade_vote(self->queries, self->count, block));
        for (ix_query *query = self->queries; query < self->queries + self->count; query++) {
            uint64_t before = query->work_bits;
            IX_TRY(query->cascaded ? ix_cascade_collect(query, block)
                                   : ix_score_block(query, block));
            if ((bits += query->work_bits - before) < ADVANCE_BITS) continue;
            IX_TRY(ix_advance(member, (block - reported) * probes));
            reported = block, bits = 0;
        }
    }
    for (size_t i = 0; i < self->count; i++) IX_TRY(ix_cascade_drain(&self->queries[i]));
    return ix_advance(member, (end - reported) * probes);
}

static irisdex_status run_task(void *context, ix_member member, uint64_t task) {
    const search *all = context;
    worker *self = &all->workers[member.number];
    uint64_t group = task / all->runs, run = task % all->runs, done = group * all->group_size;
    size_t size = (size_t)IX_MIN(all->results->probes - done, all->group_size);
    uint64_t first = all->probes ? 0 : (all->results->first_probe + done) / IRISDEX_BLOCK;
    uint64_t blocks = ix_blocks(all->index) - first;
    if (!run) IX_TRY(ix_advance(member, first * size));

    IX_TRY(load_group(all, self, group, size));
    for (size_t i = 0; i < self->count; i++) ix_query_restart(&self->queries[i]);
    IX_TRY(scan(all, member, first + blocks * run / all->runs,
                first + blocks * (run + 1) / all->runs, size));
    for (size_t i = 0; i < self->count; i++) {
        ix_matches *matches = &self->queries[i].matches;
        if (all->options.k) ix_matches_rank(matches, all->options.k, all->options.keep_ties);
        IX_TRY(ix_matches_add(&self->found, matches->items, matches->count));
    }
    return IRISDEX_OK;
}

static bool is_worth_planning(const search *all, double cascade_time) {
    const irisdex_options *options = &all->options;
    if (!all->index->layout.sketched || options->method == IRISDEX_EXACT) return false;
    if (options->method == IRISDEX_CASCADE) return options->threshold < 0.5;
    if (options->threshold < EASY_THRESHOLD) return cascade_time < all->exact_time;
    return options->threshold < HOPELESS_THRESHOLD && 10 * cascade_time < all->exact_time;
}

static ix_job divide(search *all) {
    const irisdex_index *index = all->index;
    const irisdex_options *options = &all->options;
    const ix_shape *shape = &index->layout.shape;
    size_t probes = all->results->probes, shifts = 2 * (size_t)options->max_shift + 1;
    all->exact_time = (double)all->searched * ix_exact_cost(shape, (uint32_t)options->max_shift);
    double cascade_time = PLANNING_TIME + USUAL_SLOT_TIME * (double)index->view.slots;
    all->may_cascade = is_worth_planning(all, cascade_time);

    bool quick = all->may_cascade && options->threshold < EASY_THRESHOLD;
    double time = quick ? cascade_time : all->exact_time;
    uint32_t threads = ix_threads_for((double)probes * (time + 5e3), options->threads);
    size_t fit = GROUP_BYTES / (2 * shifts * shape->stride), share = IX_CEIL_DIV(probes, threads);
    all->group_size = IX_MAX(IX_MIN(IX_MIN(fit, share), MOST_IN_GROUP), 1);
    uint64_t groups = IX_CEIL_DIV(probes, all->group_size);
    all->runs = threads == 1 ? 1 : IX_CEIL_DIV((uint64_t)TASKS_A_THREAD * threads, groups);
    all->runs = IX_MIN(all->runs, ix_blocks(index));
    return (ix_job){.run = run_task,
                    .context = all,
                    .tasks = groups * all->runs,
                    .threads = threads,
                    .units = probes * ix_blocks(index),
                    .progress = options->progress,
                    .progress_context = options->context};
}

/* Adds the worker's matches and work to the results, unless the search has failed. */
static irisdex_status dismiss(worker *self, irisdex_results *results, irisdex_status status) {
    if (!status) status = ix_matches_add(&results->matches, self->found.items, self->found.count);
    for (size_t i = 0; i < self->ready; i++) {
        ix_query *query = &self->queries[i];
        results->work += (double)query->work_bits;
        ix_probe_free(&query->probe);
        ix_plan_free(&query->plan);
        free(query->matches.items);
    }
    free(self->queries);
    free(self->found.items);
    return status;
}

/* The comparisons of an exact search. */
static double exact_comparisons(const search *all) {
    const irisdex_results *results = all->results;
    double probes = 0, slots = (double)all->index->view.slots;
    for (size_t i = 0; i < results->probes; i++) probes += !results->flaws[i];
    if (all->probes) return probes * (double)all->searched;
    double in_use = (double)all->searched / slots;
    return in_use * in_use * probes * (slots - (double)results->first_probe - (probes + 1) / 2);
}

static irisdex_status find_matches(search *all) {
    irisdex_results *results = all->results;
    if (all->probes) IX_TRY(irisdex_find_flaws(all->probes, results->flaws));
    if (!results->probes || !all->searched) return IRISDEX_OK;
    ix_job job = divide(all);
    all->workers = calloc(job.threads, sizeof *all->workers);
    if (!all->workers) return IX_NO_MEMORY;
    irisdex_status status = ix_run(&job);
    for (uint32_t i = 0; i < job.threads; i++) status = dismiss(&all->workers[i], results, status);
    free(all->workers);
    if (status) return status;

    ix_matches_rank(&results->matches, all->options.k, all->options.keep_ties);
    double bits = (2.0 * all->options.max_shift + 1) * all->index->layout.shape.bits;
    results->work /= bits * IX_MAX(exact_comparisons(all), 1);
    return IRISDEX_OK;
}

static irisdex_status run_search(search *all, uint64_t first_probe, size_t probes,
                                 double comparisons, irisdex_results **out) {
    if (!ix_kernel()) return IRISDEX_INVALID;
    double threshold;
    IX_TRY(ix_threshold(all->index, &all->options, comparisons, &threshold));
    irisdex_results *results = all->results = calloc(1, sizeof *results + probes);
    if (!results) return IX_NO_MEMORY;
    results->first_probe = first_probe, results->probes = probes;
    results->threshold = all->options.threshold = threshold;
    irisdex_status status = find_matches(all);
    if (status) {
        irisdex_results_free(results);
    } else {
        *out = results;
    }
    return status;
}

irisdex_status irisdex_index_search(const irisdex_index *index, const irisdex_templates *probes,
                                    const irisdex_options *options, irisdex_results **out) {
    IX_REQUIRE(index && out);
    *out = NULL;
    search all = {.index = index, .probes = probes};
    IX_TRY(ix_require_shape(probes, &index->layout.shape));
    IX_TRY(ix_read_options(options, &index->layout.shape, &all.options));
    const uint64_t *slots = all.options.slots;
    for (uint64_t i = 0; i < all.options.slot_count; i++) {
        IX_REQUIRE(slots[i] < index->view.slots && (!i || slots[i - 1] < slots[i]));
    }
    all.searched = slots ? all.options.slot_count : index->view.size;
    return run_search(&all, 0, probes->count, (double)all.searched, out);
}

irisdex_status irisdex_index_duplicates(const irisdex_index *index, uint64_t first, uint64_t count,
                                        const irisdex_options *options, irisdex_results **out) {
    IX_REQUIRE(index && out);
    *out = NULL;
    search all = {.index = index, .searched = index->view.size};
    IX_TRY(ix_read_options(options, &index->layout.shape, &all.options));
    all.options.k = all.options.slot_count = 0, all.options.slots = NULL;
    first = IX_MIN(first, index->view.slots);
    double size = (double)all.searched;
    return run_search(&all, first, (size_t)IX_MIN(count, index->view.slots - first),
                      size * (size - 1) / 2, out);
}
