#include "evidence/fusion.h"

#include <math.h>
#include <stdlib.h>

/* Two templates of one person that are this strong together count as one eye. That costs one
 * person in 1,000 their second eye. Weaker ones are too unlike for their errors to go together. */
#define SAME_EYE 3.0

/* A second eye that is weaker than this adds less than the sum costs. */
#define LEAST_USEFUL 1.0

static double two_eyes(double sum, size_t probes, size_t stored) {
    double sums = 4.0 * (double)(probes - 1) * (double)(stored - 1);
    return sum - log10((1 + sum * log(10)) * sums);
}

double ix_stronger_eye(double strength) {
    /* two_eyes(sum) <= sum, so the sum is at least `strength` and costs at least as much. */
    double sum = strength + (strength - two_eyes(strength, 2, 2));
    return IX_MIN(sum / 2, strength);
}

/* What ix_fuse has found out so far. */
typedef struct {
    const ix_judge *judge;
    ix_probe *rolled;
    ix_person probes, stored;
    float *strengths;  /* of each probe with each stored template */
    bool *other_probe; /* whether each is of another eye than the strongest pair's */
    bool *other_stored;
} table;

static void mark_other_eyes(const table *all, ix_person person, size_t one, bool *other) {
    ix_probe_set(all->rolled, person.templates[one]);
    for (size_t i = 0; i < person.count; i++) {
        other[i] = i != one;
        if (i == one) continue;
        irisdex_comparison best = ix_compare_one(all->rolled, person.templates[i]);
        /* Whatever makes two templates alike, dirt and print too, makes their errors go together. */
        other[i] = ix_weigh(all->judge, all->rolled, person.templates[i], best).apparent < SAME_EYE;
    }
}

/* The strongest pair among those that `other_probe` and `other_stored` allow. */
static float strongest(const table *all, size_t *probe, size_t *stored) {
    float most = -1;
    for (size_t p = 0; p < all->probes.count; p++) {
        for (size_t s = 0; all->other_probe[p] && s < all->stored.count; s++) {
            float strength = all->strengths[p * all->stored.count + s];
            if (all->other_stored[s] && strength > most) most = strength, *probe = p, *stored = s;
        }
    }
    return most;
}

static float add_up(const table *all) {
    size_t probes = all->probes.count, stored = all->stored.count, p = 0, s = 0, unused;
    for (size_t i = 0; i < probes; i++) all->other_probe[i] = true;
    for (size_t i = 0; i < stored; i++) all->other_stored[i] = true;
    float first = strongest(all, &p, &s);
    all->other_probe[p] = all->other_stored[s] = false;
    if (strongest(all, &unused, &unused) < LEAST_USEFUL) return first;

    mark_other_eyes(all, all->probes, p, all->other_probe);
    mark_other_eyes(all, all->stored, s, all->other_stored);
    float second = strongest(all, &unused, &unused);
    if (second < LEAST_USEFUL) return first;
    return IX_MAX(first, ix_round_strength(two_eyes((double)first + second, probes, stored)));
}

static bool is_closer(irisdex_comparison a, irisdex_comparison b) {
    if (a.score != b.score) return a.score < b.score;
    return abs(a.shift) != abs(b.shift) ? abs(a.shift) < abs(b.shift) : a.shift < b.shift;
}

irisdex_status ix_fuse(const ix_judge *judge, ix_probe *rolled, ix_person probes, ix_person stored,
                       ix_fused *out) {
    size_t pairs = probes.count * stored.count;
    float *strengths = malloc(pairs * sizeof *strengths + probes.count + stored.count);
    if (!strengths) return IX_NO_MEMORY;
    bool *flags = (bool *)(strengths + pairs);
    table all = {judge, rolled, probes, stored, strengths, flags, flags + probes.count};

    *out = (ix_fused){.best.score = INFINITY};
    for (size_t p = 0; p < probes.count; p++) {
        ix_probe_set(rolled, probes.templates[p]);
        for (size_t s = 0; s < stored.count; s++) {
            irisdex_comparison best = ix_compare_one(rolled, stored.templates[s]);
            ix_evidence evidence = ix_weigh(judge, rolled, stored.templates[s], best);
            strengths[p * stored.count + s] = evidence.strength;
            out->evidence.apparent = IX_MAX(out->evidence.apparent, evidence.apparent);
            if (is_closer(best, out->best)) out->probe = p, out->stored = s, out->best = best;
        }
    }
    out->evidence.strength = add_up(&all);
    out->evidence.apparent = IX_MAX(out->evidence.apparent, out->evidence.strength);
    free(strengths);
    return IRISDEX_OK;
}
