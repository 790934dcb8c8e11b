#include "plan.h"

#include <math.h>
#include <string.h>

#include "heap.h"

/* These only steer speed. Times are nanoseconds on a fast core, the same for all kernels so that
 * they take the same decisions. */
#define VOTE_TIME 0.25    /* to add one plane of a block */
#define LOAD_TIME 1.3     /* to load one from memory */
#define FETCH_TIME 230.0  /* to reach a template */
#define USUAL_FREEDOM 550 /* bits' worth of likeness by chance, which no more points average out */
#define USUALLY_MASKED 0.2

enum {
    POINT_WORDS = IX_POINTS / 64,
    SLABS = IX_POINTS / IX_SLAB_POINTS,
    WORDS_STEP = 2,
    MOST_MASK_VOTES = 256,
    CHANCES = 2,
    OVERLAP_STEPS = 4
};

typedef struct ix_sketch {
    uint64_t code[POINT_WORDS], mask[POINT_WORDS];
} sketch;

/* What a match needs of this probe. A lead is agreeing less differing bits, over usable bits. */
typedef struct {
    bool plain;
    double threshold;
    double lead;          /* where the reference hides none of the probe's usable bits */
    double least_visible; /* the smallest share of them that it can leave and still match */
} goal;

/* The points that vote in one window. */
typedef struct {
    uint32_t first, end; /* among the probe's sketches, which start with its overhang */
    uint64_t zeros[POINT_WORDS], ones[POINT_WORDS], masks;
    unsigned voters;
    unsigned mask_votes[CHANCES], cuts[CHANCES]; /* the votes are totals so far */
    double cost;
} ballot;

irisdex_status ix_plan_init(ix_plan *plan, const ix_probe *probe) {
    size_t shifts = probe->shifts, sketches = shifts + 2 * IX_OVERHANG;
    size_t window_bytes = (SLABS + 1) * sizeof(ix_vote) + sizeof(uint32_t) +
                          (IX_POINTS + MOST_MASK_VOTES) * sizeof(uint16_t);
    *plan = (ix_plan){
        .counters = ix_lines_alloc(shifts * (sizeof(ix_counter) + window_bytes) + sketches * sizeof(sketch))};
    if (!plan->counters) return IX_NO_MEMORY;
    plan->sketches = (void *)(plan->counters + shifts);
    plan->votes = (void *)(plan->sketches + sketches);
    plan->rows = (void *)(plan->votes + (SLABS + 1) * shifts);
    plan->offsets = (void *)(plan->rows + shifts);
    return IRISDEX_OK;
}

void ix_plan_free(ix_plan *plan) { ix_lines_free(plan->counters); }

static void sketch_probe(ix_plan *plan, const ix_layout *layout, const ix_probe *probe) {
    size_t sketches = probe->shifts + 2 * IX_OVERHANG, before = IX_OVERHANG * probe->shape.stride;
    ix_rows rows = {probe->rolled.codes - before, probe->rolled.masks - before};
    for (size_t first = 0; first < sketches; first += 64) {
        size_t count = IX_MIN(sketches - first, 64);
        ix_rows rolled[64] = {{0}};
        for (size_t t = 0; t < count; t++) {
            rolled[t] = ix_rows_from(rows, &probe->shape, first + t);
        }
        ix_samples codes, masks;
        ix_sample(probe->kernel, layout, rolled, &codes, &masks);
        for (int line = 0; line < IX_POINT_LINES; line++) {
            probe->kernel->transpose(codes.matrices[line]);
            probe->kernel->transpose(masks.matrices[line]);
            for (size_t t = 0; t < count; t++) {
                sketch *out = &plan->sketches[first + t];
                memcpy(out->code + line * IX_WORDS, codes.matrices[line][t], IX_LINE);
                memcpy(out->mask + line * IX_WORDS, masks.matrices[line][t], IX_LINE);
            }
        }
    }
}

static goal goal_of(ix_probe *probe, double threshold) {
    double lead = 1 - 2 * threshold;
    if (probe->plain) return (goal){true, threshold, lead, 0};
    double usable = IX_MAX(ix_usable_bits(probe), 1) / (double)probe->shape.bits;
    lead = IX_MIN(lead / sqrt(usable), 1);
    return (goal){false, threshold, lead, lead * lead};
}

static double lead_at(goal aim, double visible) {
    return aim.lead * (aim.plain ? visible : sqrt(visible));
}

/* An eye turned further than max_shift has its best score at the end of the range, where the bits
 * that have just changed are the ones that agree. The outer windows therefore reach past it. */
static uint32_t overhang_of(uint32_t shifts, uint32_t windows) {
    return IX_MIN(IX_CEIL_DIV(shifts, windows) / 2, IX_OVERHANG);
}

static ballot open_ballot(const ix_plan *plan, uint32_t shifts, uint32_t window, uint32_t windows) {
    uint32_t overhang = overhang_of(shifts, windows), start = IX_OVERHANG - overhang;
    uint64_t span = shifts + 2 * overhang;
    ballot b = {.first = start + (uint32_t)(window * span / windows),
                .end = start + (uint32_t)((window + 1) * span / windows)};
    const sketch *at = plan->sketches;
    b.masks = at[(b.first + b.end) / 2].mask[0];
    memset(b.zeros, 0xFF, sizeof b.zeros);
    memset(b.ones, 0xFF, sizeof b.ones);
    for (uint32_t s = b.first; s < b.end; s++) {
        for (unsigned w = 0; w < POINT_WORDS; w++) {
            b.zeros[w] &= at[s].mask[w] & ~at[s].code[w];
            b.ones[w] &= at[s].mask[w] & at[s].code[w];
        }
    }
    return b;
}

static void admit_voters(ballot *b, unsigned first_word, unsigned end_word) {
    for (unsigned w = first_word; w < end_word; w++) b->voters += ix_ones(b->zeros[w] | b->ones[w]);
}

/* Standard deviations between a cut and the mean of a pair just at the threshold. Bits that are
 * steady over a wide window agree more often than the rest in real pairs, which makes up for a
 * smaller margin. A low threshold has many pairs close to it, and can afford a larger one. */
static double margin_of(const ballot *b, goal aim) {
    double width = b->end - b->first;
    return IX_MAX(2.6 - 0.2 * (width - 1), 2.05) + IX_MIN(IX_MAX(15 * (0.35 - aim.threshold), 0), 0.8);
}

/* Noise stands in for a reference's masked bits and dilutes its lead. Mask planes give that back
 * as extra votes. The loss is not linear, so there is one cut for references that leave most of
 * the probe visible and, after more mask votes, a second chance for those that hide most. */
static void set_cuts(ballot *b, goal aim) {
    double voters = b->voters, mask_planes = ix_ones(b->masks);
    const double ends[CHANCES + 1] = {1, 0.6 * aim.least_visible + 0.4, aim.least_visible};
    for (int chance = 0; chance < CHANCES; chance++) {
        double high = ends[chance], low = ends[chance + 1];
        double slope = voters / 2 * (lead_at(aim, high) - lead_at(aim, low)) / (high - low + 1e-9);
        unsigned eights = mask_planes ? (unsigned)(IX_MIN(slope, MOST_MASK_VOTES) / 8 + 0.5) : 0;
        b->mask_votes[chance] = IX_MAX(8 * eights, b->mask_votes[0] * (chance > 0));
        double votes = b->mask_votes[chance], cut = voters;
        double repeats = IX_MAX(1.125 * votes / IX_MAX(mask_planes, 1), 1);
        for (int step = 0; step <= OVERLAP_STEPS; step++) {
            double visible = low + (high - low) * step / OVERLAP_STEPS;
            double lead = voters * lead_at(aim, visible);
            double variance = 1 + (voters - lead * lead / IX_MAX(voters, 1)) / 4 +
                              votes * repeats * visible * (1 - visible);
            double mean = (voters + lead) / 2 + votes * (1 - visible);
            double lowest = mean - margin_of(b, aim) * sqrt(variance);
            cut = step ? IX_MIN(cut, lowest) : lowest;
        }
        b->cuts[chance] = (unsigned)IX_MAX(cut + 0.5, 0);
    }
}

static void set_cost(ballot *b, const ix_probe *probe) {
    double voters = b->voters, mean = voters / 2 + USUALLY_MASKED * b->mask_votes[0];
    double spread = sqrt(1 + voters / 4 * (1 + voters / USUAL_FREEDOM) + b->mask_votes[0] / 4.0);
    double winning = erfc((b->cuts[0] - 0.5 - mean) / spread / sqrt(2)) / 2;
    b->cost = (voters + b->mask_votes[1]) * VOTE_TIME / IRISDEX_BLOCK +
              winning * (FETCH_TIME + ix_exact_cost(&probe->shape, IX_TILE / 2));
}

static double load_cost(uint32_t points) { return points * LOAD_TIME / IRISDEX_BLOCK; }

/* Chooses the number of windows and points. The middle window stands for all. */
static void choose_size(ix_plan *plan, const ix_probe *probe, goal aim) {
    double least = INFINITY;
    for (uint32_t width = 1, before = 0; width <= IX_TILE; width++) {
        uint32_t windows = IX_CEIL_DIV(probe->shifts, width);
        uint32_t span = probe->shifts + 2 * overhang_of(probe->shifts, windows);
        if (windows == before || span > IX_TILE * windows) continue;
        before = windows;
        ballot b = open_ballot(plan, probe->shifts, windows / 2, windows);
        for (unsigned words = WORDS_STEP; words <= POINT_WORDS; words += WORDS_STEP) {
            admit_voters(&b, words - WORDS_STEP, words);
            set_cuts(&b, aim);
            set_cost(&b, probe);
            double cost = load_cost(64 * words) + windows * b.cost;
            if (cost < least) least = cost, plan->windows = windows, plan->points = 64 * words;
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
    for (unsigned i = 0; i < b->mask_votes[1]; i++, left &= left - 1) {
        if (!left) left = b->masks;
        out[i] = (uint16_t)(__builtin_ctzll(left) * IX_WORDS);
    }
}

static void plan_window(ix_plan *plan, const ix_probe *probe, goal aim, uint32_t window) {
    ballot b = open_ballot(plan, probe->shifts, window, plan->windows), unlisted = b;
    unsigned words = plan->points / 64, zeros = 0;
    uint16_t *out = plan->offsets + plan->vote_bits;
    ix_vote *vote = plan->votes;
    for (uint32_t slab = 0; slab < plan->slabs; slab++) {
        unsigned end_word = IX_MIN((slab + 1) * IX_SLAB_POINTS / 64, words);
        vote = &plan->votes[slab * plan->windows + window];
        *vote = (ix_vote){.offsets = out};
        out += vote->zeros = list_planes(out, unlisted.zeros, end_word);
        out += vote->ones = list_planes(out, unlisted.ones, end_word);
        zeros += vote->zeros;
    }
    for (unsigned w = 0; w < words; w++) {
        b.zeros[w] &= ~unlisted.zeros[w], b.ones[w] &= ~unlisted.ones[w];
    }
    admit_voters(&b, 0, words);
    set_cuts(&b, aim);
    set_cost(&b, probe);
    list_mask_planes(out, &b);

    /* The counter ends at its middle for a slot just at the cut, so it cannot overflow. Where a
     * vote for the probe is a 0 it takes off the 1s instead, and so starts with them all. */
    unsigned middle = 1u << (IX_COUNTER_BITS - 1);
    plan->votes[window].start = (uint16_t)(middle + zeros - b.cuts[0]);
    vote->ones = (uint16_t)(vote->ones + b.mask_votes[0]);
    vote->cut = (uint16_t)middle;
    plan->votes[plan->slabs * plan->windows + window] =
        (ix_vote){.offsets = out + b.mask_votes[0],
                  .ones = (uint16_t)(b.mask_votes[1] - b.mask_votes[0]),
                  .cut = (uint16_t)(middle + b.cuts[1] - b.cuts[0])};
    plan->rows[window] = IX_MIN(IX_MAX(b.first, IX_OVERHANG) - IX_OVERHANG, probe->shifts - 1);
    plan->vote_bits += b.voters + b.mask_votes[1];
    plan->cost += b.cost;
}

void ix_plan_make(ix_plan *plan, const ix_layout *layout, ix_probe *probe, double threshold) {
    sketch_probe(plan, layout, probe);
    goal aim = goal_of(probe, threshold);
    choose_size(plan, probe, aim);
    plan->slabs = IX_CEIL_DIV(plan->points, IX_SLAB_POINTS);
    plan->cost = load_cost(plan->points);
    plan->vote_bits = 0;
    for (uint32_t window = 0; window < plan->windows; window++) plan_window(plan, probe, aim, window);
}
