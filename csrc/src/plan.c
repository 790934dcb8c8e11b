#include "plan.h"

#include <math.h>
#include <string.h>

#include "heap.h"

/* Standard deviations between each cut and the mean of a pair at the threshold. */
#define VOTE_MARGIN 2.6
#define SKETCH_MARGIN 3.2

/* The rest only steers speed. Times are nanoseconds on a fast core, the same for all kernels so
 * that they take the same decisions. */
#define IMPOSTOR_SPREAD 1.15 /* over that of independent bits */
#define PLANE_TIME 0.15      /* to add one plane of a block */
#define LOAD_TIME 1.0        /* to load one from memory */
#define SKETCH_TIME 12.0
#define FETCH_TIME 60.0 /* to reach a template */

enum { MOST_MASK_VOTES = 256, MOST_VOTES = IX_POINTS + MOST_MASK_VOTES, OVERLAP_STEPS = 8 };

typedef struct {
    uint64_t code[IX_WORDS], mask[IX_WORDS];
} sketch;

/* What a match needs of this probe. A lead is agreeing less differing bits, over usable bits. */
typedef struct {
    bool plain;
    double lead;          /* where the reference hides none of the probe's usable bits */
    double least_visible; /* the smallest share of them that it can leave and still match */
} goal;

/* The points that vote in one window. */
typedef struct {
    uint64_t zeros[IX_WORDS], ones[IX_WORDS], masks;
    unsigned zero_count, one_count, mask_votes, cut;
    double passing; /* the share of impostors */
} ballot;

irisdex_status ix_plan_init(ix_plan *plan, const ix_probe *probe) {
    size_t shifts = probe->shifts, sketch_bytes = (shifts + IX_TILE) * sizeof(sketch);
    size_t window_bytes = sizeof(ix_vote) + sizeof(uint32_t) + MOST_VOTES * sizeof(uint16_t);
    uint8_t *lines = ix_lines_alloc(2 * sketch_bytes + (shifts + 1) * window_bytes);
    *plan = (ix_plan){.sketches = lines};
    if (!lines) return IX_NO_MEMORY;
    memset(lines, 0, sketch_bytes);
    plan->plane_sketches = lines + sketch_bytes;
    plan->votes = (void *)(lines + 2 * sketch_bytes);
    plan->starts = (void *)(plan->votes + shifts);
    plan->offsets = (void *)(plan->starts + shifts + 1);
    return IRISDEX_OK;
}

void ix_plan_free(ix_plan *plan) { ix_lines_free(plan->sketches); }

static void sketch_probe(ix_plan *plan, const ix_layout *layout, const ix_probe *probe) {
    for (size_t first = 0; first < probe->shifts; first += 64) {
        ix_rows rolled[64] = {{0}};
        uint8_t *out[IX_LATTICES][64] = {{0}};
        for (size_t t = 0; t < IX_MIN(probe->shifts - first, 64); t++) {
            rolled[t] = ix_rows_from(probe->rolled, &probe->shape, first + t);
            out[IX_PLANE_LATTICE][t] = plan->plane_sketches + (first + t) * sizeof(sketch);
            out[IX_SKETCH_LATTICE][t] = plan->sketches + (first + t) * sizeof(sketch);
        }
        ix_samples samples;
        ix_sample(probe->kernel, layout, rolled, &samples);
        for (int lattice = 0; lattice < IX_LATTICES; lattice++) {
            ix_write_sketches(probe->kernel, &samples, lattice, out[lattice]);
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

/* Drops the last few points, since the kernel adds them by eights. Returns the number left. */
static unsigned round_down(uint64_t points[IX_WORDS]) {
    unsigned count = 0;
    for (int w = 0; w < IX_WORDS; w++) count += ones_in(points[w]);
    for (int w = IX_WORDS - 1; count % 8; w--) {
        for (; points[w] && count % 8; count--) points[w] &= points[w] - 1;
    }
    return count;
}

static double chance_above(double deviations) { return erfc(deviations / sqrt(2)) / 2; }

/* Noise stands in for a reference's masked bits and dilutes its lead. Mask planes give that
 * back as extra votes, so that one cut serves open and half-closed eyes. */
static void set_cut(ballot *b, goal aim, double voters, double useful) {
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
        cut = IX_MIN(cut, mean - VOTE_MARGIN * sqrt(variance));
    }
    b->cut = (unsigned)IX_MAX(cut + 0.5, 0);
    double spread = IMPOSTOR_SPREAD * sqrt(voters / 4 + 1);
    b->passing = chance_above((b->cut - 0.5 - voters / 2 - 0.15 * votes) / spread);
}

static uint32_t window_start(uint32_t window, uint32_t windows, uint32_t shifts) {
    return (uint32_t)((uint64_t)window * shifts / windows);
}

static ballot make_ballot(const ix_plan *plan, uint32_t shifts, goal aim, uint32_t window,
                          uint32_t windows, unsigned words) {
    const sketch *at = (const void *)plan->plane_sketches;
    uint32_t first = window_start(window, windows, shifts);
    uint32_t end = window_start(window + 1, windows, shifts), middle = (first + end) / 2;
    ballot b = {.masks = at[middle].mask[0]};
    for (unsigned w = 0; w < words; w++) {
        uint64_t zero_seen = 0, one_seen = 0;
        for (uint32_t s = first; s < end; s++) {
            zero_seen |= at[s].mask[w] & ~at[s].code[w];
            one_seen |= at[s].mask[w] & at[s].code[w];
        }
        b.zeros[w] = at[middle].mask[w] & ~one_seen;
        b.ones[w] = at[middle].mask[w] & ~zero_seen;
    }
    b.zero_count = round_down(b.zeros), b.one_count = round_down(b.ones);
    unsigned voters = b.zero_count + b.one_count, useful = voters;
    for (uint32_t s = first; s < end; s++) {
        unsigned usable = 0;
        for (unsigned w = 0; w < words; w++) {
            usable += ones_in((b.zeros[w] | b.ones[w]) & at[s].mask[w]);
        }
        useful = IX_MIN(useful, usable);
    }
    set_cut(&b, aim, voters, useful);
    return b;
}

/* The sketch passes if c >= sqrt(n) * need(n). The bound is a line below need's signed square. */
static double sketch_need(const ix_probe *probe, double threshold, double root) {
    return (1 - 2 * threshold) * (probe->plain ? root : sqrt(IX_POINTS)) - SKETCH_MARGIN;
}

static ix_bound sketch_bound(const ix_probe *probe, double threshold, double typical_root) {
    double slope = 0, linear = INFINITY;
    if (probe->plain) {
        double need = sketch_need(probe, threshold, typical_root);
        slope = IX_MAX(need, 0) * (1 - 2 * threshold) / typical_root;
    }
    for (double root = 0; root * root < 1.1 * IX_POINTS; root += 0.5) {
        double need = sketch_need(probe, threshold, root);
        linear = IX_MIN(linear, need * fabs(need) - slope * root * root);
    }
    return (ix_bound){(float)linear, (float)slope};
}

static unsigned votes_in(const ballot *b) { return b->zero_count + b->one_count + b->mask_votes; }

static double window_cost(const ballot *b, const ix_probe *probe, double need, uint32_t windows) {
    /* Impostors that win the vote lean the same way in the sketch, and it has several shifts. */
    double lean = 0.35 * sqrt(-2 * log(IX_MAX(b->passing, 1e-9))) * (1 - b->passing);
    double tries = 1 + 0.25 * probe->shifts / windows;
    double on = IX_MIN(tries * chance_above((need - lean) / IMPOSTOR_SPREAD), 1);
    double template_time = FETCH_TIME + ix_exact_cost(&probe->shape, IX_TILE / 2);
    return votes_in(b) * PLANE_TIME / IRISDEX_BLOCK + b->passing * (SKETCH_TIME + on * template_time);
}

static double load_cost(unsigned words) { return 64 * words * LOAD_TIME / IRISDEX_BLOCK; }

static uint16_t *list_planes(uint16_t *out, uint64_t points, unsigned first_plane) {
    for (; points; points &= points - 1) {
        *out++ = (uint16_t)((first_plane + (unsigned)__builtin_ctzll(points)) * IX_LINE);
    }
    return out;
}

static ix_vote list_vote(const ballot *b, uint16_t *offsets) {
    uint16_t *out = offsets, masks[IX_MASK_PLANES];
    for (unsigned w = 0; w < IX_WORDS; w++) {
        out = list_planes(out, b->zeros[w], IX_FIRST_CODE_PLANE + 64 * w);
    }
    for (unsigned w = 0; w < IX_WORDS; w++) {
        out = list_planes(out, b->ones[w], IX_FIRST_CODE_PLANE + 64 * w);
    }
    unsigned planes = (unsigned)(list_planes(masks, b->masks, 0) - masks);
    for (unsigned i = 0; i < b->mask_votes; i++) *out++ = masks[i % planes];
    return (ix_vote){offsets, (uint16_t)b->zero_count, (uint16_t)(b->one_count + b->mask_votes),
                     (uint16_t)b->cut};
}

void ix_plan_make(ix_plan *plan, const ix_layout *layout, ix_probe *probe, double threshold) {
    sketch_probe(plan, layout, probe);
    goal aim = goal_of(probe, threshold);
    uint32_t shifts = probe->shifts;
    double root = sqrt(0.6 * IX_POINTS), need = sketch_need(probe, threshold, root);
    plan->sketch_bound = sketch_bound(probe, threshold, root);

    /* The middle window stands for all while choosing their width and how many points to use. */
    unsigned words = IX_WORDS;
    double least = INFINITY;
    for (uint32_t width = 1, before = 0; width <= IX_TILE; width++) {
        uint32_t windows = IX_CEIL_DIV(shifts, width);
        for (unsigned use = IX_WORDS; windows != before && use >= IX_WORDS / 4; use -= 2) {
            ballot b = make_ballot(plan, shifts, aim, windows / 2, windows, use);
            double cost = load_cost(use) + windows * window_cost(&b, probe, need, windows);
            if (cost >= least) break;
            least = cost, plan->windows = windows, words = use;
        }
        before = windows;
    }

    plan->planes = IX_FIRST_CODE_PLANE + 64 * words;
    plan->cost = load_cost(words);
    plan->vote_bits = plan->starts[0] = 0;
    for (uint32_t window = 0; window < plan->windows; window++) {
        ballot b = make_ballot(plan, shifts, aim, window, plan->windows, words);
        plan->votes[window] = list_vote(&b, plan->offsets + plan->vote_bits);
        plan->starts[window + 1] = window_start(window + 1, plan->windows, shifts);
        plan->vote_bits += votes_in(&b);
        plan->cost += window_cost(&b, probe, need, plan->windows);
    }
}
