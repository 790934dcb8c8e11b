/* Incremental matching. The first window is compared with every template, a group at a time.
 * Later windows visit only a list of survivors, which stays in order of slot. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/heap.h"
#include "base/team.h"
#include "papers/sorted.h"
#include "score/options.h"
#include "score/probe.h"

typedef struct {
    ix_contender *items;
    size_t count, room;
} survivors;

typedef struct search search;

/* What one probe at a time needs. */
typedef struct {
    const search *all;
    ix_probe rolled;
    uint64_t *lines; /* the probe's codes and masks at every shift, then scratch space */
    ix_words probe;
    survivors *lists; /* one for each part of the store; the first goes on with all of them */
    double best;      /* that any part has seen: a hint, which saves work but changes nothing */
} worker;

struct search {
    const irisdex_sorted *sorted;
    const irisdex_templates *probes;
    irisdex_exclusion rule;
    irisdex_options options;
    uint32_t parts; /* threads that share one probe's first window */
    worker *workers;
    size_t keep;
    irisdex_candidate *candidates;
    irisdex_step *steps;
};

static double partial_score(const ix_contender *one, uint32_t bits) {
    double whole = one->overlap == bits ? bits : sqrt((double)IX_MAX(one->overlap, 1) * bits);
    return 0.5 - (0.5 * one->overlap - one->differing) / whole;
}

/* The highest score that stays. It never rises as `best` falls, so a scan may apply it early. */
static double cut_for(const irisdex_exclusion *rule, size_t window, double best) {
    double cut = rule->tolerances ? best + rule->tolerances[window] : INFINITY;
    if (rule->ceilings) cut = IX_MAX(best, IX_MIN(cut, rule->ceilings[window]));
    return cut + 1e-12; /* so that rounding decides no tie */
}

static irisdex_status make_room(survivors *list, size_t more) {
    if (more <= list->room - list->count) return IRISDEX_OK;
    return ix_reserve(&list->items, &list->room, list->count + more, sizeof *list->items);
}

static ix_words words_from(ix_words words, size_t offset) {
    return (ix_words){words.codes + offset, words.masks ? words.masks + offset : NULL, words.step};
}

static ix_words stored_words(const irisdex_sorted *sorted, const ix_pages *parts, size_t step) {
    const void *codes = parts[IX_SORTED_CODES].data, *masks = parts[IX_SORTED_MASKS].data;
    return (ix_words){codes, sorted->masked ? masks : NULL, step};
}

static int by_slot(const void *a, const void *b) {
    const ix_contender *x = a, *y = b;
    return (x->slot > y->slot) - (x->slot < y->slot);
}

static irisdex_status scan_part(void *context, ix_member member, uint64_t part) {
    (void)member;
    worker *self = context;
    const irisdex_sorted *sorted = self->all->sorted;
    const irisdex_exclusion *rule = &self->all->rule;
    ix_bit_window window = sorted->windows[0];
    ix_words heads = stored_words(sorted, sorted->heads, window.words * (size_t)IX_GROUP);
    uint32_t shifts = self->rolled.shifts;
    size_t share = IX_CEIL_DIV(sorted->groups, self->all->parts);
    size_t end = IX_MIN(((size_t)part + 1) * share, sorted->groups);
    survivors list = self->lists[part]; /* a copy, as the others' lists share its cache line */
    irisdex_status status = IRISDEX_OK;
    list.count = 0;

    for (size_t group = (size_t)part * share; group < end; group++) {
        unsigned live = sorted->live.data[group];
        if (!live) continue;
        if ((status = make_room(&list, IX_GROUP * (size_t)shifts))) break;
        size_t start = list.count;
        double best;
        __atomic_load(&self->best, &best, __ATOMIC_RELAXED);
        for (uint32_t row = 0; row < shifts; row += 64) {
            _Alignas(IX_LINE) uint64_t counts[64][IX_GROUP], passed[IX_GROUP];
            self->rolled.kernel->papers.first_window(
                words_from(self->probe, row * self->probe.step), IX_MIN(shifts - row, 64),
                words_from(heads, group * heads.step), window, cut_for(rule, 0, best), counts,
                passed);
            unsigned lanes = 0;
            for (unsigned lane = 0; lane < IX_GROUP; lane++)
                lanes |= (passed[lane] ? 1u : 0) << lane;
            for (lanes &= live; lanes; lanes &= lanes - 1) {
                uint32_t lane = (uint32_t)__builtin_ctz(lanes);
                for (uint64_t left = passed[lane]; left; left &= left - 1) {
                    uint32_t shift = (uint32_t)__builtin_ctzll(left);
                    uint64_t count = counts[shift][lane];
                    ix_contender *next = &list.items[list.count++];
                    *next = (ix_contender){
                        (uint32_t)group * IX_GROUP + lane, row + shift, (uint32_t)count,
                        self->probe.masks ? (uint32_t)(count >> 32) : window.bits, 0};
                    next->score = partial_score(next, window.end);
                    if (rule->eager && next->score < best) {
                        best = next->score;
                        __atomic_store(&self->best, &best, __ATOMIC_RELAXED);
                    }
                }
            }
        }
        if (shifts > 64) qsort(list.items + start, list.count - start, sizeof *list.items, by_slot);
    }
    self->lists[part] = list;
    return status;
}

static irisdex_status scan_first_window(worker *self) {
    uint32_t parts = self->all->parts;
    self->best = INFINITY;
    IX_TRY(ix_run(&(ix_job){.run = scan_part, .context = self, .tasks = parts, .threads = parts}));
    survivors *list = &self->lists[0];
    for (const survivors *other = list + 1; other < list + parts; other++) {
        if (!other->count) continue;
        IX_TRY(make_room(list, other->count));
        memcpy(list->items + list->count, other->items, other->count * sizeof *other->items);
        list->count += other->count;
    }
    return IRISDEX_OK;
}

static irisdex_candidate candidate_of(const worker *self, const ix_contender *one) {
    int32_t shift = (int32_t)one->row - self->all->options.max_shift;
    return (irisdex_candidate){one->score, one->slot, shift};
}

static bool ahead(irisdex_candidate a, irisdex_candidate b) {
    if (a.score != b.score) return a.score < b.score;
    if (abs(a.shift) != abs(b.shift)) return abs(a.shift) < abs(b.shift);
    return a.slot != b.slot ? a.slot < b.slot : a.shift < b.shift;
}

/* The best of the survivors from `*at` on that are of one template; moves `*at` past them. */
static irisdex_candidate next_template(const worker *self, size_t *at) {
    const survivors *list = self->lists;
    irisdex_candidate best = candidate_of(self, &list->items[*at]);
    while (++*at < list->count && list->items[*at].slot == best.slot) {
        irisdex_candidate other = candidate_of(self, &list->items[*at]);
        if (ahead(other, best)) best = other;
    }
    return best;
}

/* Applies the exclusion criterion to a list that is not empty. */
static void reject(const worker *self, size_t window, irisdex_step *step) {
    survivors *list = self->lists;
    ix_contender *items = list->items;
    irisdex_candidate leader = candidate_of(self, items);
    for (size_t i = 1; i < list->count; i++) {
        if (items[i].score <= leader.score && ahead(candidate_of(self, &items[i]), leader)) {
            leader = candidate_of(self, &items[i]);
        }
    }
    double cut = cut_for(&self->all->rule, window, leader.score);
    size_t kept = 0;
    if (self->all->rule.eager) {
        for (size_t i = 0; i < list->count; i++) {
            items[kept] = items[i];
            kept += items[i].score <= cut;
        }
    } else {
        for (size_t first = 0, end = 0; first < list->count; first = end) {
            if (next_template(self, &end).score > cut) continue;
            if (kept < first) memmove(items + kept, items + first, (end - first) * sizeof *items);
            kept += end - first;
        }
    }
    list->count = kept;
    step->leader = leader.slot, step->templates = 1;
    for (size_t i = 1; i < kept; i++) step->templates += items[i].slot != items[i - 1].slot;
}

static void add_window(const worker *self, ix_bit_window window) {
    const irisdex_sorted *sorted = self->all->sorted;
    size_t head = sorted->windows[0].words, count = self->lists->count;
    ix_words tails = stored_words(sorted, sorted->tails, sorted->words - head);
    ix_contender *items = self->lists->items;
    self->rolled.kernel->papers.next_window(self->probe, words_from(tails, window.first - head),
                                            window, items, count);
    for (size_t i = 0; i < count; i++) items[i].score = partial_score(&items[i], window.end);
}

static void write_best(const worker *self, irisdex_candidate *out) {
    size_t keep = self->all->keep, held = 0;
    for (size_t at = 0; at < self->lists->count;) {
        irisdex_candidate next = next_template(self, &at);
        if (held == keep && !ahead(next, out[keep - 1])) continue;
        size_t place = held < keep ? held++ : keep - 1;
        for (; place && ahead(next, out[place - 1]); place--) out[place] = out[place - 1];
        out[place] = next;
    }
    while (held < keep) out[held++] = (irisdex_candidate){INFINITY, IRISDEX_NO_SLOT, 0};
}

static irisdex_status start_worker(const search *all, worker *self) {
    self->all = all;
    IX_TRY(ix_probe_init(&self->rolled, &all->sorted->shape, &all->options));
    uint64_t bytes = UINT64_C(2) * self->rolled.shifts * all->sorted->step * sizeof *self->lines;
    if (bytes > SIZE_MAX / 2) return IX_NO_MEMORY;
    self->lines = ix_lines_alloc((size_t)bytes + ix_sort_scratch_bytes(all->sorted));
    self->lists = calloc(all->parts, sizeof *self->lists);
    return self->lines && self->lists ? IRISDEX_OK : IX_NO_MEMORY;
}

static void free_worker(const search *all, worker *self) {
    for (uint32_t part = 0; self->lists && part < all->parts; part++) free(self->lists[part].items);
    free(self->lists);
    ix_lines_free(self->lines);
    ix_probe_free(&self->rolled);
}

/* Rolling and permuting do not commute, so each shift is permuted on its own. */
static void set_probe(worker *self, ix_rows source) {
    const irisdex_sorted *sorted = self->all->sorted;
    const ix_probe *rolled = &self->rolled;
    size_t words = rolled->shifts * sorted->step;
    uint64_t *codes = self->lines, *masks = codes + words, *scratch = masks + words;
    ix_probe_set(&self->rolled, source);
    self->probe = (ix_words){codes, source.masks || sorted->masked ? masks : NULL, sorted->step};
    ix_sort_bits(sorted, rolled->kernel, rolled->rolled.codes, rolled->shifts, scratch, codes);
    if (self->probe.masks) {
        ix_sort_bits(sorted, rolled->kernel, rolled->rolled.masks, rolled->shifts, scratch, masks);
    }
}

static irisdex_status search_probe(void *context, ix_member member, uint64_t task) {
    const search *all = context;
    const irisdex_sorted *sorted = all->sorted;
    worker *self = &all->workers[member.number];
    size_t probe = (size_t)task;
    if (!self->all) IX_TRY(start_worker(all, self));
    set_probe(self, ix_template(all->probes, &sorted->shape, probe));

    IX_TRY(scan_first_window(self));
    irisdex_step step = {sorted->size * self->rolled.shifts * sorted->windows[0].bits,
                         IRISDEX_NO_SLOT, 0};
    if (self->lists->count) reject(self, 0, &step);
    for (size_t w = 0; w < sorted->window_count; w++) {
        if (w && step.templates > (all->rule.eager ? 1u : 0)) {
            step.bits += (uint64_t)self->lists->count * sorted->windows[w].bits;
            add_window(self, sorted->windows[w]);
            reject(self, w, &step);
        }
        if (all->steps) all->steps[probe * sorted->window_count + w] = step;
    }
    write_best(self, all->candidates + probe * all->keep);
    return ix_advance(member, 1);
}

irisdex_status irisdex_sorted_search(const irisdex_sorted *sorted, const irisdex_templates *probes,
                                     const irisdex_exclusion *exclusion,
                                     const irisdex_options *options, size_t keep,
                                     irisdex_candidate *candidates, irisdex_step *steps) {
    IX_REQUIRE(sorted && exclusion && keep > 0);
    search all = {sorted,        probes, *exclusion, .keep = keep, .candidates = candidates,
                  .steps = steps};
    IX_TRY(ix_require_shape(probes, &sorted->shape));
    IX_TRY(ix_read_options(options, &sorted->shape, &all.options));
    for (size_t w = 0; w < sorted->window_count; w++) {
        IX_REQUIRE(!exclusion->tolerances || exclusion->tolerances[w] >= 0);
        IX_REQUIRE(!exclusion->ceilings || exclusion->ceilings[w] >= 0);
    }
    if (!probes->count) return IRISDEX_OK;
    IX_REQUIRE(candidates && probes->count <= SIZE_MAX / sizeof *candidates / keep);

    /* Threads take a probe each if there are enough, else a part of each probe's first window. */
    double pairs = (double)sorted->size * (2.0 * all.options.max_shift + 1);
    double cost = 20e3 + pairs * (exclusion->eager ? 0.2 : 10);
    uint32_t threads = ix_threads_for(cost * (double)probes->count, all.options.threads);
    all.parts = probes->count < threads ? ix_threads_for(cost, all.options.threads) : 1;
    if (all.parts > 1) threads = 1;

    all.workers = calloc(threads, sizeof *all.workers);
    if (!all.workers) return IX_NO_MEMORY;
    irisdex_status status =
        ix_run(&(ix_job){search_probe, &all, probes->count, threads, probes->count,
                         all.options.progress, all.options.context});
    for (uint32_t i = 0; i < threads; i++) free_worker(&all, &all.workers[i]);
    free(all.workers);
    return status;
}
