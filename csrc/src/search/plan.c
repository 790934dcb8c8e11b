#include "search/plan.h"

#include <math.h>
#include <string.h>

#include "base/heap.h"

/* These only steer speed. They are nanoseconds on a usual core, the same for all kernels so that
 * they take the same decisions. */
#define VOTE_TIME 0.7    /* to add one plane of a block */
#define LOAD_TIME 1.3    /* to load one from memory */
#define TAIL_TIME 15.0   /* to compare a winner's tail */
#define FETCH_TIME 230.0 /* to reach a template */

enum {
    PLANE_WORDS = IX_PLANE_POINTS / 64,
    SLABS = IX_PLANE_POINTS / IX_SLAB_POINTS,
    WORDS_STEP = 2,
    MOST_MASK_VOTES = 256
};

typedef struct ix_sketch {
    uint64_t code[PLANE_WORDS], mask[PLANE_WORDS];
    unsigned tail_voters;
} sketch;

/* The points that vote in one window. */
typedef struct {
    uint32_t first, end; /* among the probe's sketches */
    uint64_t zeros[PLANE_WORDS], ones[PLANE_WORDS], mask_points;
    unsigned voters, tail_voters;
    unsigned mask_votes[IX_CHANCES]; /* in all, by that chance */
} ballot;

irisdex_status ix_plan_init(ix_plan *plan, const ix_probe *probe) {
    size_t shifts = probe->shifts, sketches = shifts + 2 * IX_OVERHANG;
    size_t window_bytes = sizeof(ix_counter) + sizeof(ix_shift_window) +
                          (SLABS + 1) * sizeof(ix_vote) +
                          (IX_PLANE_POINTS + MOST_MASK_VOTES) * sizeof(uint16_t);
    size_t bytes = shifts * window_bytes + sketches * (2 * IX_LINE + sizeof(sketch));
    *plan = (ix_plan){.counters = ix_lines_alloc(bytes)};
    if (!plan->counters) return IX_NO_MEMORY;
    uint8_t *tails = (void *)(plan->counters + shifts);
    plan->tails = (ix_rows){tails, tails + sketches * IX_LINE};
    plan->sketches = (void *)(tails + 2 * sketches * IX_LINE);
    plan->windows = (void *)(plan->sketches + sketches);
    plan->votes = (void *)(plan->windows + shifts);
    plan->offsets = (void *)(plan->votes + (SLABS + 1) * shifts);
    return IRISDEX_OK;
}

void ix_plan_free(ix_plan *plan) { ix_lines_free(plan->counters); }

/* Spreads template t of transposed samples over its planes' words and its tail. */
static void unpack(const ix_samples *samples, size_t t, uint64_t *words, const uint8_t *tail) {
    for (size_t line = 0; line + 1 < IX_POINT_LINES; line++) {
        memcpy(words + line * IX_WORDS, samples->matrices[line][t], IX_LINE);
    }
    memcpy((uint8_t *)tail, samples->matrices[IX_POINT_LINES - 1][t], IX_LINE);
}

static void sketch_probe(ix_plan *plan, const ix_layout *layout, const ix_probe *probe) {
    size_t sketches = probe->shifts + 2 * IX_OVERHANG, before = IX_OVERHANG * probe->shape.stride;
    ix_rows rows = {probe->rolled.codes - before, probe->rolled.masks - before};
    for (size_t first = 0; first < sketches; first += 64) {
        size_t count = IX_MIN(sketches - first, 64);
        ix_rows rolled[64] = {{0}};
        for (size_t t = 0; t < count; t++) rolled[t] = ix_rows_from(rows, &probe->shape, first + t);
        ix_samples codes, masks;
        ix_sample(probe->kernel, layout, rolled, &codes, &masks);
        for (int line = 0; line < IX_POINT_LINES; line++) {
            probe->kernel->transpose(codes.matrices[line]);
            probe->kernel->transpose(masks.matrices[line]);
        }
        for (size_t t = 0; t < count; t++) {
            sketch *out = &plan->sketches[first + t];
            unpack(&codes, t, out->code, plan->tails.codes + (first + t) * IX_LINE);
            unpack(&masks, t, out->mask, plan->tails.masks + (first + t) * IX_LINE);
            out->tail_voters = 0;
            for (int w = 0; w < IX_WORDS; w++) {
                out->tail_voters += ix_ones(masks.matrices[IX_POINT_LINES - 1][t][w]);
            }
        }
    }
}

/* An eye turned further than max_shift has its best score at the end of the range, where the bits
 * that have just changed are the ones that agree. The outer windows therefore reach past it. */
static uint32_t overhang_of(uint32_t shifts, uint32_t windows) {
    return windows < shifts ? IX_OVERHANG : 0;
}

static ballot open_ballot(const ix_plan *plan, uint32_t shifts, uint32_t window, uint32_t windows) {
    uint32_t overhang = overhang_of(shifts, windows), start = IX_OVERHANG - overhang;
    uint64_t span = shifts + 2 * overhang;
    ballot b = {.first = start + (uint32_t)(window * span / windows),
                .end = start + (uint32_t)((window + 1) * span / windows),
                .tail_voters = IX_TAIL_POINTS};
    b.mask_points = plan->sketches[(b.first + b.end) / 2].mask[0];
    memset(b.zeros, 0xFF, sizeof b.zeros);
    memset(b.ones, 0xFF, sizeof b.ones);
    for (const sketch *at = plan->sketches + b.first; at < plan->sketches + b.end; at++) {
        for (unsigned w = 0; w < PLANE_WORDS; w++) {
            b.zeros[w] &= at->mask[w] & ~at->code[w];
            b.ones[w] &= at->mask[w] & at->code[w];
        }
        b.tail_voters = IX_MIN(b.tail_voters, at->tail_voters);
    }
    return b;
}

static void admit_voters(ballot *b, unsigned first_word, unsigned end_word) {
    for (unsigned w = first_word; w < end_word; w++) b->voters += ix_ones(b->zeros[w] | b->ones[w]);
}

static ix_poll poll_of(const ballot *b, bool with_tail) {
    return (ix_poll){b->voters + (with_tail ? b->tail_voters : 0), ix_ones(b->mask_points),
                     b->end - b->first, with_tail};
}

/* The kernel adds planes by eights. */
static void set_mask_votes(ballot *b, ix_goal goal) {
    for (int chance = 0; chance < IX_CHANCES; chance++) {
        double votes = IX_MIN(ix_mask_votes(goal, poll_of(b, false), chance), MOST_MASK_VOTES);
        b->mask_votes[chance] = 8 * (unsigned)(votes / 8 + 0.5);
    }
    b->mask_votes[1] = IX_MAX(b->mask_votes[0], b->mask_votes[1]);
}

static double impostors_left(const ballot *b, ix_goal goal, bool with_tail) {
    ix_poll poll = poll_of(b, with_tail);
    double votes = ix_mask_votes(goal, poll, 0);
    return ix_impostor_share(poll, votes, ix_cut(goal, poll, 0, votes));
}

static double finalist_cost(const ix_probe *probe) {
    return FETCH_TIME + ix_exact_cost(&probe->shape, IX_TILE / 2);
}

static double cost_of(const ballot *b, ix_goal goal, const ix_probe *probe) {
    double winners = impostors_left(b, goal, false), tries = 1 + 0.2 * (b->end - b->first - 1);
    double finalists = IX_MIN(tries * impostors_left(b, goal, true), winners);
    return (b->voters + b->mask_votes[1]) * VOTE_TIME / IRISDEX_BLOCK + winners * TAIL_TIME +
           finalists * finalist_cost(probe);
}

static double load_cost(uint32_t points) { return points * LOAD_TIME / IRISDEX_BLOCK; }

/* Chooses the number of windows and points. The middle window stands for all. */
static void choose_size(ix_plan *plan, const ix_probe *probe, ix_goal goal) {
    double least = INFINITY;
    for (uint32_t width = 1, before = 0; width <= IX_TILE; width++) {
        uint32_t windows = IX_CEIL_DIV(probe->shifts, width);
        uint32_t span = probe->shifts + 2 * overhang_of(probe->shifts, windows);
        if (windows == before || span > IX_TILE * windows) continue;
        before = windows;
        ballot b = open_ballot(plan, probe->shifts, windows / 2, windows);
        for (unsigned words = WORDS_STEP; words <= PLANE_WORDS; words += WORDS_STEP) {
            admit_voters(&b, words - WORDS_STEP, words);
            set_mask_votes(&b, goal);
            double cost = load_cost(64 * words) + windows * cost_of(&b, goal, probe);
            if (cost < least) least = cost, plan->window_count = windows, plan->points = 64 * words;
        }
    }
}

/* Lists the points of some words as planes, and takes them off `points` as far as they make up
 * whole eights, which is how the kernel adds them. The rest stay for the next slab. */
static uint16_t list_planes(uint16_t *out, uint64_t *points, unsigned end_word) {
    unsigned count = 0;
    for (unsigned w = 0; w < end_word; w++) count += ix_ones(points[w]);
    count -= count % 8;
    for (unsigned w = 0, i = 0; i < count; w++) {
        for (; points[w] && i < count; points[w] &= points[w] - 1) {
            unsigned point = 64 * w + (unsigned)__builtin_ctzll(points[w]);
            out[i++] = (uint16_t)((IX_FIRST_CODE_PLANE + point) * IX_WORDS);
        }
    }
    return (uint16_t)count;
}

static void list_mask_planes(uint16_t *out, const ballot *b) {
    uint64_t left = 0;
    for (unsigned i = 0; i < b->mask_votes[IX_CHANCES - 1]; i++, left &= left - 1) {
        if (!left) left = b->mask_points;
        out[i] = (uint16_t)(__builtin_ctzll(left) * IX_WORDS);
    }
}

/* Lists a window's planes, and leaves in the ballot only the points that were listed. */
static void list_votes(ix_plan *plan, ballot *b, ix_goal goal, ix_vote *votes) {
    ballot unlisted = *b;
    unsigned words = plan->points / 64;
    uint16_t *out = plan->offsets + plan->vote_bits;
    ix_vote *vote = votes;
    for (uint32_t slab = 0; slab < plan->slabs; slab++) {
        unsigned end_word = IX_MIN((slab + 1) * IX_SLAB_POINTS / 64, words);
        vote = votes + slab * plan->window_count;
        *vote = (ix_vote){.offsets = out};
        out += vote->zeros = list_planes(out, unlisted.zeros, end_word);
        out += vote->ones = list_planes(out, unlisted.ones, end_word);
    }
    for (unsigned w = 0; w < words; w++) {
        b->zeros[w] &= ~unlisted.zeros[w], b->ones[w] &= ~unlisted.ones[w];
    }
    admit_voters(b, 0, words);
    set_mask_votes(b, goal);
    list_mask_planes(out, b);
    vote->ones = (uint16_t)(vote->ones + b->mask_votes[0]);
    vote[plan->window_count] = (ix_vote){.offsets = out + b->mask_votes[0],
                                         .ones = (uint16_t)(b->mask_votes[1] - b->mask_votes[0])};
    plan->vote_bits += b->voters + b->mask_votes[1];
}

static void plan_window(ix_plan *plan, const ix_probe *probe, ix_goal goal, uint32_t number) {
    ballot b = open_ballot(plan, probe->shifts, number, plan->window_count);
    ix_vote *votes = plan->votes + number;
    list_votes(plan, &b, goal, votes);
    plan->cost += cost_of(&b, goal, probe);

    uint32_t first = IX_MIN(IX_MAX(b.first, IX_OVERHANG) - IX_OVERHANG, probe->shifts - 1);
    uint32_t end = IX_MAX(IX_MIN(b.end - IX_OVERHANG, probe->shifts), first + 1);
    ix_shift_window *window = &plan->windows[number];
    *window =
        (ix_shift_window){.first = first, .shifts = end - first, .mask_points = b.mask_points};

    /* A counter is the votes for the probe plus `base`, which puts the first cut at its middle so
     * that it cannot overflow. Where the probe has a 0, it starts with the vote and loses it. */
    ix_poll planes = poll_of(&b, false), all = poll_of(&b, true);
    int base = 0;
    for (int chance = 0; chance < IX_CHANCES; chance++) {
        int cut = (int)IX_MAX(ix_cut(goal, planes, chance, b.mask_votes[chance]) + 0.5, 0);
        if (!chance) base = (1 << (IX_COUNTER_BITS - 1)) - cut;
        votes[(plan->slabs - 1 + (unsigned)chance) * plan->window_count].cut =
            (uint16_t)(base + cut);

        double mask_votes = ix_mask_votes(goal, all, chance);
        window->weights[chance] =
            (float)((mask_votes - b.mask_votes[1]) / IX_MAX(all.mask_points, 1));
        window->cuts[chance] =
            (float)(base + ix_cut(goal, all, chance, mask_votes) - b.tail_voters / 2.0);
    }
    for (uint32_t slab = 0; slab < plan->slabs; slab++)
        base += votes[slab * plan->window_count].zeros;
    votes->start = (uint16_t)base;
}

void ix_plan_make(ix_plan *plan, const ix_layout *layout, ix_probe *probe, double threshold) {
    sketch_probe(plan, layout, probe);
    double usable = IX_MAX(ix_usable_bits(probe), 1) / (double)probe->shape.bits;
    ix_goal goal = ix_goal_of(threshold, probe->plain, usable);
    choose_size(plan, probe, goal);
    plan->slabs = IX_CEIL_DIV(plan->points, IX_SLAB_POINTS);
    plan->cost = load_cost(plan->points);
    plan->most_finalists = ix_exact_cost(&probe->shape, probe->max_shift) / finalist_cost(probe);
    plan->vote_bits = 0;
    for (uint32_t i = 0; i < plan->window_count; i++) plan_window(plan, probe, goal, i);
}
