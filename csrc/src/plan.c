#include "plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Standard deviations between the cut and the mean of a pair at the threshold. */
#define MARGIN 2.5

/* The rest only steers speed. Times are nanoseconds on a fast core, the same for all kernels so
 * that they take the same decisions. */
#define VOTE_TIME 0.2      /* to add one plane of a block */
#define LOAD_TIME 1.0      /* to load one from memory */
#define FETCH_TIME 80.0    /* to reach a template */
#define USUAL_FREEDOM 1000 /* bits' worth of likeness by chance, which no more points average out */
#define USUALLY_MASKED 0.2

enum {
    POINT_WORDS = IX_POINTS / 64,
    SLAB_WORDS = IX_SLAB_POINTS / 64,
    SLABS = IX_POINTS / IX_SLAB_POINTS,
    WORDS_STEP = 2,
    MOST_MASK_VOTES = 256,
    OVERLAP_STEPS = 8
};

typedef struct ix_sketch {
    uint64_t code[POINT_WORDS], mask[POINT_WORDS];
} sketch;

/* What a match needs of this probe. A lead is agreeing less differing bits, over usable bits. */
typedef struct {
    bool plain;
    double lead;          /* where the reference hides none of the probe's usable bits */
    double least_visible; /* the smallest share of them that it can leave and still match */
} goal;

/* The points that vote in one window. */
typedef struct {
    uint32_t first, end; /* the probe's rows */
    uint64_t zeros[POINT_WORDS], ones[POINT_WORDS], masks;
    unsigned voters, usable[IX_TILE]; /* of them, at each shift */
    unsigned mask_votes, cut;
    double cost;
} ballot;

irisdex_status ix_plan_init(ix_plan *plan, const ix_probe *probe) {
    size_t shifts = probe->shifts;
    size_t window_bytes = SLABS * sizeof(ix_vote) + sizeof(uint32_t) +
                          (1 + IX_POINTS + MOST_MASK_VOTES) * sizeof(uint16_t);
    *plan = (ix_plan){.sketches = malloc(shifts * (sizeof(sketch) + window_bytes))};
    if (!plan->sketches) return IX_NO_MEMORY;
    plan->votes = (void *)(plan->sketches + shifts);
    plan->rows = (void *)(plan->votes + SLABS * shifts);
    plan->starts = (void *)(plan->rows + shifts);
    plan->offsets = plan->starts + shifts;
    return IRISDEX_OK;
}

void ix_plan_free(ix_plan *plan) { free(plan->sketches); }

static void sketch_probe(ix_plan *plan, const ix_layout *layout, const ix_probe *probe) {
    for (size_t first = 0; first < probe->shifts; first += 64) {
        size_t count = IX_MIN(probe->shifts - first, 64);
        ix_rows rolled[64] = {{0}};
        for (size_t t = 0; t < count; t++) {
            rolled[t] = ix_rows_from(probe->rolled, &probe->shape, first + t);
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
    if (probe->plain) return (goal){true, lead, 0};
    double usable = IX_MAX(ix_usable_bits(probe), 1) / (double)probe->shape.bits;
    lead = IX_MIN(lead / sqrt(usable), 1);
    return (goal){false, lead, lead * lead};
}

static double lead_at(goal aim, double visible) {
    return aim.lead * (aim.plain ? visible : sqrt(visible));
}

static unsigned ones_in(uint64_t x) {
    x -= x >> 1 & UINT64_C(0x5555555555555555);
    x = (x & UINT64_C(0x3333333333333333)) + (x >> 2 & UINT64_C(0x3333333333333333));
    return (unsigned)(((x + (x >> 4)) & UINT64_C(0x0F0F0F0F0F0F0F0F)) * (UINT64_MAX / 255) >> 56);
}

static ballot open_ballot(const ix_plan *plan, uint32_t shifts, uint32_t window, uint32_t windows) {
    ballot b = {.first = (uint32_t)((uint64_t)window * shifts / windows),
                .end = (uint32_t)((uint64_t)(window + 1) * shifts / windows)};
    const sketch *at = plan->sketches, *middle = &at[(b.first + b.end) / 2];
    b.masks = middle->mask[0];
    memcpy(b.zeros, middle->mask, sizeof b.zeros);
    memcpy(b.ones, middle->mask, sizeof b.ones);
    for (uint32_t s = b.first; s < b.end; s++) {
        for (unsigned w = 0; w < POINT_WORDS; w++) {
            b.zeros[w] &= ~(at[s].mask[w] & at[s].code[w]);
            b.ones[w] &= ~(at[s].mask[w] & ~at[s].code[w]);
        }
    }
    return b;
}

static void admit_voters(const ix_plan *plan, ballot *b, unsigned first_word, unsigned end_word) {
    for (unsigned w = first_word; w < end_word; w++) {
        uint64_t voters = b->zeros[w] | b->ones[w];
        b->voters += ones_in(voters);
        for (uint32_t s = b->first; s < b->end; s++) {
            b->usable[s - b->first] += ones_in(voters & plan->sketches[s].mask[w]);
        }
    }
}

/* The cut is in votes for the probe. Noise stands in for a reference's masked bits and dilutes
 * its lead; mask planes give that back as extra votes, so one cut serves open and narrow eyes. */
static void set_cut(ballot *b, goal aim) {
    double voters = b->voters, useful = voters;
    for (uint32_t i = 0; i < b->end - b->first; i++) useful = IX_MIN(useful, b->usable[i]);
    unsigned mask_planes = ones_in(b->masks);
    double low = IX_MIN(IX_MAX(aim.least_visible, 0.15), 0.9);
    double slope = useful / 2 * (lead_at(aim, 1) - lead_at(aim, low)) / (1 - low);
    b->mask_votes = mask_planes ? 8 * (unsigned)(IX_MIN(slope, MOST_MASK_VOTES) / 8 + 0.5) : 0;
    double votes = b->mask_votes, repeats = IX_MAX(1.125 * votes / IX_MAX(mask_planes, 1), 1);

    double cut = voters;
    for (int step = 0; step <= OVERLAP_STEPS; step++) {
        double visible = 1 - (1 - aim.least_visible) * step / OVERLAP_STEPS;
        double lead = useful * lead_at(aim, visible);
        double variance = 1 + (voters - lead * lead / IX_MAX(voters, 1)) / 4 +
                          votes * repeats * visible * (1 - visible);
        double mean = (voters + lead) / 2 + votes * (1 - visible);
        cut = IX_MIN(cut, mean - MARGIN * sqrt(variance));
    }
    b->cut = (unsigned)IX_MAX(cut + 0.5, 0);
}

static void set_cost(ballot *b, const ix_probe *probe) {
    double voters = b->voters, mean = voters / 2 + USUALLY_MASKED * b->mask_votes;
    double spread = sqrt(1 + voters / 4 * (1 + voters / USUAL_FREEDOM) + b->mask_votes / 4.0);
    double winning = erfc((b->cut - 0.5 - mean) / spread / sqrt(2)) / 2;
    b->cost = (voters + b->mask_votes) * VOTE_TIME / IRISDEX_BLOCK +
              winning * (FETCH_TIME + ix_exact_cost(&probe->shape, IX_TILE / 2));
}

static double load_cost(uint32_t points) { return points * LOAD_TIME / IRISDEX_BLOCK; }

/* Chooses the number of windows and points. The middle window stands for all. */
static void choose_size(ix_plan *plan, const ix_probe *probe, goal aim) {
    double least = INFINITY;
    for (uint32_t width = 1, before = 0; width <= IX_TILE; width++) {
        uint32_t windows = IX_CEIL_DIV(probe->shifts, width);
        if (windows == before) continue;
        before = windows;
        ballot b = open_ballot(plan, probe->shifts, windows / 2, windows);
        for (unsigned words = WORDS_STEP; words <= POINT_WORDS; words += WORDS_STEP) {
            admit_voters(plan, &b, words - WORDS_STEP, words);
            set_cut(&b, aim);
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
    for (unsigned w = 0; w < end_word; w++) count += ones_in(points[w]);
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
    for (unsigned i = 0; i < b->mask_votes; i++, left &= left - 1) {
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
        unsigned end_word = IX_MIN((slab + 1) * SLAB_WORDS, words);
        vote = &plan->votes[slab * plan->windows + window];
        vote->offsets = out;
        out += vote->zeros = list_planes(out, unlisted.zeros, end_word);
        out += vote->ones = list_planes(out, unlisted.ones, end_word);
        zeros += vote->zeros;
    }
    for (unsigned w = 0; w < words; w++) {
        b.zeros[w] &= ~unlisted.zeros[w], b.ones[w] &= ~unlisted.ones[w];
    }
    admit_voters(plan, &b, 0, words);
    set_cut(&b, aim);
    set_cost(&b, probe);
    list_mask_planes(out, &b);
    vote->ones = (uint16_t)(vote->ones + b.mask_votes);

    plan->rows[window] = b.first;
    plan->starts[window] = (uint16_t)((1u << (IX_COUNTER_BITS - 1)) + zeros - b.cut);
    plan->vote_bits += b.voters + b.mask_votes;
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
