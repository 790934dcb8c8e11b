/* The sample has no labels, so impostor scores come from two places:
 *
 * - Codes turned far against one another are unrelated even if they are of one eye. That gives
 *   the spread and the weight of the tails; for a single code it is its autocorrelation.
 * - Unturned codes also show what different eyes share, such as eyelids. That counts for more
 *   the more eyes there are that do not resemble one another.
 *
 * Scores are handled as likenesses, 0.5 - score. docs/thresholds.md has the evidence. */
#include "evidence/threshold.h"

#include <math.h>
#include <string.h>

#include "base/heap.h"
#include "evidence/ring.h"
#include "irisdex_storage.h"
#include "score/options.h"

#define CAP 0.42

/* A sample cannot rule out faint structure, so no code is credited with less spread. */
#define LEAST_SPREAD 0.016
/* Thin evidence is leaned towards the spread of common iris codes, never away from safety. */
#define USUAL_SPREAD 0.020
#define USUAL_CENTRE 0.2    /* in spreads */
#define USUAL_WIDENING 1.04 /* of unturned over turned codes */

/* The tail, in spreads: what real codes show at the least, and more for excess kurtosis. */
#define LEAST_TAIL 0.02
#define TAIL_PER_KURTOSIS 0.15
#define KURTOSIS_NOISE 0.1

/* Without masks, the rare eyes with large lids match on the lids, and a sample may hold none. */
#define EYELID_WIDENING 1.55
#define EYELID_TAIL 0.083

/* Unturned codes more alike than this, and than chance explains, are taken for one eye. */
#define SAME_EYE 0.14
/* Unless a crowd of them is all about equally alike: real captures of one eye vary more. */
#define CROWD 24
#define CROWD_WIDENING 1.5
#define MOST_SHARED 0.25

#define MOST_WORK 1e9 /* codes squared times bits */
#define BINS 4096

/* ---- Likenesses ---- */

typedef struct {
    uint32_t bins[BINS + 1], count;
} histogram;

typedef struct {
    double median, spread, kurtosis;
} summary;

static double likeness(ix_count count, uint32_t bits) {
    if (!count.overlap) return 0;
    return (0.5 * count.overlap - count.differing) / sqrt((double)count.overlap * bits);
}

static void record(histogram *seen, double value) {
    seen->bins[(size_t)((value + 0.5) * BINS + 0.5)]++;
    seen->count++;
}

static double bin_value(size_t bin) { return (double)bin / BINS - 0.5; }

static double quantile(const histogram *seen, double share) {
    size_t bin = 0;
    for (double below = seen->bins[0]; below < share * seen->count;) below += seen->bins[++bin];
    return bin_value(bin);
}

/* Values count as at most `reach` spreads from the median, so that a few cannot dominate. */
static summary summarise(const histogram *seen, double reach, double least_spread) {
    if (!seen->count) return (summary){0, least_spread, 0};
    double median = quantile(seen, 0.5), second = 0, fourth = 0;
    double rough_spread = (quantile(seen, 0.75) - quantile(seen, 0.25)) / 1.349;
    double limit = reach * fmax(rough_spread, least_spread);
    for (size_t bin = 0; bin <= BINS; bin++) {
        double gap = IX_MIN(fabs(bin_value(bin) - median), limit), square = gap * gap;
        second += seen->bins[bin] * square;
        fourth += seen->bins[bin] * square * square;
    }
    double variance = fmax(second / seen->count, least_spread * least_spread);
    return (summary){median, sqrt(variance), fourth / seen->count / (variance * variance) - 3};
}

/* ---- Comparing the sample with itself ---- */

typedef struct {
    const ix_kernels *kernel;
    ix_shape shape;
    ix_rows rows; /* padded, and followed by zeros to the end of a tile and beyond */
    size_t count;
} panel;

static ix_rows member(const panel *codes, size_t i) {
    return ix_rows_from(codes->rows, &codes->shape, i);
}

/* Compares code i with the codes before it. Must be called for i = 0, 1, 2 and so on, with the
 * same `counts`. Then counts[j][i % IX_TILE] is for codes i and j. */
static void count_earlier(const panel *codes, size_t i, ix_count (*counts)[IX_TILE]) {
    if (i % IX_TILE) return;
    codes->kernel->count(codes->rows, i + IX_TILE, member(codes, i), codes->shape.stride,
                         codes->shape.bits, (ix_rows){NULL, NULL}, counts);
}

/* ORs `count` bits into place. Touches up to eight bytes past the end of both strings. */
static void copy_bits(const uint8_t *from, size_t start, uint8_t *to, size_t at, size_t count) {
    for (size_t step; count; count -= step, start += step, at += step) {
        uint64_t source, target;
        step = IX_MIN(count, 56);
        memcpy(&source, from + start / 8, 8);
        memcpy(&target, to + at / 8, 8);
        source = __builtin_bswap64(source) << start % 8 & ~(UINT64_MAX >> step);
        target |= __builtin_bswap64(source >> at % 8);
        memcpy(to + at / 8, &target, 8);
    }
}

static void turn(ix_ring ring, uint32_t angle, const uint8_t *from, const uint8_t *to) {
    for (size_t row = 0; row < (size_t)ring.rows * ring.cols; row += ring.cols) {
        copy_bits(from, row, (uint8_t *)to, row + angle, ring.cols - angle);
        copy_bits(from, row + ring.cols - angle, (uint8_t *)to, row, angle);
    }
}

/* Set by the usable bits alone, so that a code keeps its angles when the sample changes. */
static uint32_t angle_of(const panel *codes, size_t i, size_t copy, uint32_t cols) {
    ix_rows one = member(codes, i);
    uint64_t hash = copy;
    for (size_t at = 0; at < codes->shape.stride; at += 8) {
        uint64_t code, mask;
        memcpy(&code, one.codes + at, 8);
        memcpy(&mask, one.masks + at, 8);
        hash = (hash ^ hash >> 29 ^ (code & mask)) * UINT64_C(0x9E3779B97F4A7C15);
    }
    return (uint32_t)((hash >> 32) * cols >> 32);
}

/* The spread that the likeness of nearby columns alone implies. A few short codes have too few
 * far turns to show as much, but every code shows this. */
static double least_spread_of(const panel *sample) {
    size_t count = IX_MIN(sample->count, 8);
    uint32_t bits = sample->shape.bits, far = IX_MIN(ix_ring_of(&sample->shape).far, 64);
    double alike = 0;
    for (size_t i = 0; i < count; i++) {
        ix_rows one = member(sample, i);
        double usable = IX_MAX(sample->kernel->count_lagged(one, one, 0, bits).overlap, 1);
        for (uint32_t lag = 1; lag < far; lag++) {
            ix_count late = sample->kernel->count_lagged(one, one, lag, bits);
            double lead = late.overlap - 2.0 * late.differing;
            alike += 2 * (lead * lead - late.overlap) / (usable * usable);
        }
    }
    return 0.5 * sqrt((1 + fmax(alike / (double)count, 0)) / bits);
}

/* Fills `copies` with the sample's codes, each turned by an angle of its own. */
static summary compare_turned(const panel *sample, const panel *copies) {
    ix_ring ring = ix_ring_of(&sample->shape);
    uint32_t angles[IRISDEX_SAMPLE];
    for (size_t i = 0; i < copies->count; i++) {
        size_t source = i % sample->count;
        angles[i] = angle_of(sample, source, i / sample->count, ring.cols);
        turn(ring, angles[i], member(sample, source).codes, member(copies, i).codes);
        turn(ring, angles[i], member(sample, source).masks, member(copies, i).masks);
    }
    histogram seen = {0};
    ix_count counts[IRISDEX_SAMPLE][IX_TILE];
    for (size_t i = 0; i < copies->count; i++) {
        count_earlier(copies, i, counts);
        for (size_t j = 0; j < i; j++) {
            uint32_t apart = IX_MAX(angles[i], angles[j]) - IX_MIN(angles[i], angles[j]);
            if (IX_MIN(apart, ring.cols - apart) < IX_MAX(ring.far, 1)) continue;
            record(&seen, likeness(counts[j][i % IX_TILE], sample->shape.bits));
        }
    }
    summary turned = summarise(&seen, 6, 0.5 / sqrt(sample->shape.bits));
    turned.spread = fmax(turned.spread, least_spread_of(sample));
    return turned;
}

/* Over the codes that resemble no earlier one. Their number goes to `eyes`. */
static summary compare_unturned(const panel *sample, summary turned, double *eyes) {
    double same_eye = fmax(SAME_EYE, turned.median + 5 * turned.spread);
    histogram seen = {0}, all = {0};
    ix_count counts[IRISDEX_SAMPLE][IX_TILE];
    bool novel[IRISDEX_SAMPLE];
    *eyes = 0;
    for (size_t i = 0; i < sample->count; i++) {
        double values[IRISDEX_SAMPLE];
        count_earlier(sample, i, counts);
        novel[i] = true;
        for (size_t j = 0; j < i; j++) {
            values[j] = likeness(counts[j][i % IX_TILE], sample->shape.bits);
            novel[i] &= values[j] <= same_eye;
            record(&all, values[j]);
        }
        if (!novel[i]) continue;
        ++*eyes;
        for (size_t j = 0; j < i; j++) {
            if (novel[j]) record(&seen, values[j]);
        }
    }
    summary crowd = summarise(&all, 4, turned.spread);
    if (sample->count >= CROWD && crowd.median > same_eye / 2 && crowd.median < MOST_SHARED &&
        crowd.spread < CROWD_WIDENING * turned.spread) {
        *eyes = (double)sample->count;
        return crowd;
    }
    return summarise(&seen, 4, turned.spread);
}

static bool mostly_unmasked(const panel *sample, const uint8_t *all_usable) {
    size_t unmasked = 0;
    for (size_t i = 0; i < sample->count; i++) {
        unmasked += !memcmp(member(sample, i).masks, all_usable, sample->shape.stride);
    }
    return 2 * unmasked > sample->count;
}

/* ---- The model ---- */

/* `measured` weighs as much as `expected` when the evidence reaches `half`. */
static double blend(double expected, double measured, double evidence, double half) {
    return expected + (measured - expected) * evidence / (evidence + half);
}

static double widened(double spread, double factor) { return fmin(spread * factor, USUAL_SPREAD); }

static ix_scatter scatter(double spread, double tail) {
    return (ix_scatter){spread, spread * tail};
}

static void weigh(summary turned, summary unturned, double eyes, bool unmasked, ix_model *out) {
    double pairs = eyes * (eyes - 1) / 2, bias = fmax(turned.median, 0);
    double evidence = fmax(pairs - 1, 0); /* a lone pair may be two poor captures of one eye */
    double centre = blend(bias + USUAL_CENTRE * turned.spread, unturned.median, evidence, 6);
    out->centre = fmax(centre, bias);

    double doubt = 1 + 0.4 / (eyes * eyes);
    double spread = blend(USUAL_WIDENING * turned.spread, unturned.spread, pairs, 200);
    spread = fmax(fmax(spread, widened(spread, doubt)), LEAST_SPREAD);
    double kurtosis = blend(0, fmax(turned.kurtosis - KURTOSIS_NOISE, 0), eyes, 16);
    out->texture = scatter(spread, LEAST_TAIL + TAIL_PER_KURTOSIS * kurtosis);
    if (unmasked) {
        out->eyelids = scatter(widened(turned.spread, EYELID_WIDENING * doubt), EYELID_TAIL);
    }
}

irisdex_status ix_fit_model(const irisdex_templates *templates, ix_model *out) {
    panel sample = {.kernel = ix_kernel()};
    if (!sample.kernel) return IRISDEX_INVALID;
    IX_TRY(ix_shape_of(templates, &sample.shape));
    const ix_shape *shape = &sample.shape;
    *out = (ix_model){.centre = USUAL_CENTRE * USUAL_SPREAD,
                      .texture = scatter(USUAL_SPREAD, LEAST_TAIL),
                      .shape = *shape};
    if (!templates->count) return IRISDEX_OK;

    size_t most = IX_MIN(IRISDEX_SAMPLE, (size_t)sqrt(MOST_WORK / shape->bits));
    panel copies = sample;
    sample.count = IX_MIN(templates->count, most);
    copies.count = IX_MIN(32 * (sample.count + 1), most);
    size_t part = (copies.count + IX_TILE) * shape->stride;
    uint8_t *lines = ix_lines_alloc(4 * part + shape->stride);
    if (!lines) return IX_NO_MEMORY;
    memset(lines, 0, 4 * part);
    sample.rows = (ix_rows){lines, lines + part};
    copies.rows = (ix_rows){lines + 2 * part, lines + 3 * part};
    ix_pad(shape, NULL, lines + 4 * part);
    for (size_t i = 0; i < sample.count; i++) {
        ix_rows given = ix_template(templates, shape, i);
        ix_pad(shape, given.codes, lines + i * shape->stride);
        ix_pad(shape, given.masks, lines + part + i * shape->stride);
    }

    double eyes;
    summary turned = compare_turned(&sample, &copies);
    summary unturned = compare_unturned(&sample, turned, &eyes);
    weigh(turned, unturned, eyes, mostly_unmasked(&sample, lines + 4 * part), out);
    ix_lines_free(lines);
    return IRISDEX_OK;
}

/* What a standard normal value exceeds with this chance, to within 0.0005. From Abramowitz and
 * Stegun, 26.2.23. */
static double normal_quantile(double chance) {
    double t = sqrt(-2 * log(fmin(fmax(chance, 1e-300), 0.5)));
    return t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                   (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
}

static double reach_of(ix_scatter part, double z) { return z * (part.spread + z * part.tail); }

/* Each shift counts as a chance of its own, which errs on the safe side by a factor near 2. */
static double chances(const ix_model *model, uint32_t max_shift) {
    return fmin(2.0 * max_shift + 1, model->shape.cols);
}

double ix_model_quantile(const ix_model *model, double share, uint32_t max_shift) {
    double z = normal_quantile(share / chances(model, max_shift));
    double reach = fmax(reach_of(model->texture, z), reach_of(model->eyelids, z));
    /* Rounding hides the last digits, in which maths libraries differ. */
    return fmax(floor((0.5 - model->centre - reach) * 1e6) / 1e6, 0);
}

double ix_model_threshold(const ix_model *model, double rate, uint32_t max_shift) {
    return fmin(ix_model_quantile(model, rate, max_shift), CAP);
}

/* The inverse of reach_of. */
static double z_of(ix_scatter part, double reach) {
    if (!part.spread) return INFINITY;
    return 2 * reach / (part.spread + sqrt(part.spread * part.spread + 4 * part.tail * reach));
}

double ix_score_strength(const ix_model *model, const ix_pair *pair) {
    double reach = fmax(0.5 - model->centre - pair->best.score, 0);
    double z = fmin(z_of(model->texture, reach), z_of(model->eyelids, reach));
    double chance = chances(model, pair->probe->max_shift) * erfc(z / sqrt(2)) / 2;
    return -log10(fmin(fmax(chance, 1e-300), 1));
}

double ix_allowed_rate(const irisdex_options *options, double comparisons) {
    return fmin(options->false_match_rate,
                options->false_identification_rate / fmax(comparisons, 1));
}

irisdex_status irisdex_model_threshold(const irisdex_model *model, const irisdex_options *options,
                                       double *out) {
    IX_REQUIRE(model && out);
    ix_model own;
    memcpy(&own, model, sizeof own);
    irisdex_options read;
    IX_TRY(ix_read_options(options, &own.shape, &read));
    *out = ix_model_threshold(&own, ix_allowed_rate(&read, read.comparisons),
                              (uint32_t)read.max_shift);
    return IRISDEX_OK;
}
