#include "evidence/second_look.h"

#include <math.h>

#include "evidence/alignments.h"
#include "evidence/sheet.h"

#define MATCH_Z 6.36        /* a standard normal value passes it once in 10^10 */
#define LEAST_CHANCE 1e-300 /* so the greatest strength is 300 */
#define PROMISING 6.0       /* a glance that finds this agreement sets no bound */

enum { GLANCE_SECTORS = 8, GLANCE_REACH = 3 };

/* Strangers pass the agreement centre + spread * z no more often than a standard normal value
 * passes z. Beyond MATCH_Z, agreement rises at least as fast as z. */
typedef struct {
    double centre, spread;
} calibration;

/* A glance guesses the agreement offset + (agreeing - differing bits) / (noise * sqrt(overlap)). */
typedef struct {
    double offset, noise;
} glance_scale;

static const ix_geometry GEOMETRIES[IX_ENCODERS] = {
    [IX_PHASE_1] = {512, 10, 0.03f, false, 0.5},
    [IX_LOG_GABOR_1] = {512, 10, 0.03f, false, 0.88},
    [IX_WAVELET_1] = {512, 10, 0.03f, true, 0.45},
    [IX_PHASE_2] = {256, 20, 0.05f, true, 0.3},
};

/* `python bench/second_look.py fit ENCODER` measures each on real impostors. The version 1 rows
 * are fitted `--without "nearly shut"`; docs/second-look.md says why that is safe. */
static const calibration CALIBRATIONS[IX_ENCODERS] = {
    [IX_PHASE_1] = {1.62, 0.798},
    [IX_LOG_GABOR_1] = {1.376, 0.81},
    [IX_WAVELET_1] = {1.466, 0.813},
    [IX_PHASE_2] = {1.753, 0.772},
};

static const glance_scale GLANCES[IX_ENCODERS] = {
    [IX_PHASE_1] = {-0.8, 1.85},
    [IX_LOG_GABOR_1] = {-1.0, 2.9},
    [IX_WAVELET_1] = {-1.4, 2.0},
    [IX_PHASE_2] = {0.1, 2.3},
};

bool ix_has_second_look(ix_encoder encoder, const ix_pair *pair) {
    return encoder != IX_FOREIGN && pair->probe->masked && pair->stored.masks;
}

const ix_geometry *ix_geometry_of(ix_encoder encoder) { return &GEOMETRIES[encoder]; }

static double strength_of(ix_encoder encoder, double agreement, uint32_t max_shift) {
    calibration own = CALIBRATIONS[encoder];
    double z = (agreement - own.centre) / own.spread;
    if (z > MATCH_Z) z = MATCH_Z + (z - MATCH_Z) * fmin(own.spread, 1);

    /* A wider range of shifts than the default gives strangers so many more tries. */
    double default_shifts = GEOMETRIES[encoder].cols / 16 + 1;
    double tries = fmax((2.0 * max_shift + 1) / default_shifts, 1);
    double chance = tries * erfc(z / sqrt(2)) / 2;
    return log10(1 / fmin(fmax(chance, LEAST_CHANCE), 1));
}

double ix_second_look(const ix_kernels *kernel, ix_encoder encoder, ix_rows probe, ix_rows stored,
                      int32_t shift, uint32_t max_shift) {
    double agreement = ix_aligned_agreement(kernel, &GEOMETRIES[encoder], probe, stored, shift);
    return strength_of(encoder, agreement, max_shift);
}

irisdex_status irisdex_second_look(const char *encoder, const irisdex_templates *probes,
                                   const irisdex_templates *references, const int32_t *shifts,
                                   irisdex_look *out) {
    ix_shape shape;
    IX_TRY(ix_shape_of(probes, &shape));
    IX_TRY(ix_require_shape(references, &shape));
    IX_REQUIRE(probes->count == references->count && ((shifts && out) || !probes->count));
    const ix_kernels *kernel = ix_kernel();
    if (!kernel) return IRISDEX_INVALID;
    ix_encoder known = ix_find_encoder(encoder, &shape);
    if (known == IX_FOREIGN || !probes->masks || !references->masks) {
        return ix_fail(IRISDEX_INVALID, "a second look needs masked templates of our own encoders");
    }
    for (size_t i = 0; i < probes->count; i++) {
        double agreement = ix_aligned_agreement(
            kernel, &GEOMETRIES[known], ix_template(probes, &shape, i),
            ix_template(references, &shape, i), shifts[i] % (int32_t)shape.cols);
        out[i] = (irisdex_look){agreement, strength_of(known, agreement, 0)};
    }
    return IRISDEX_OK;
}

/* Agreeing bits less differing ones in each of the glance's sectors. */
static void count_leads(const ix_geometry *geometry, const ix_pair *pair, int32_t shift,
                        int16_t out[GLANCE_SECTORS]) {
    ix_sector_counts counts;
    uint32_t lines = IX_BANDS * geometry->depths * geometry->cols / (8 * IX_LINE);
    pair->probe->kernel->count_sectors(ix_rolled(pair->probe, shift), pair->stored, lines, &counts);
    int16_t leads[IX_BANDS * IX_SECTORS]; /* of each 16 bits of a line */
    for (unsigned i = 0; i < IX_BANDS * IX_SECTORS; i++) {
        leads[i] = (int16_t)(counts.overlap[i] - 2 * counts.differing[i]);
    }
    bool two_rows = geometry->cols == IX_SHEET_COLUMNS; /* in a line; else one */
    for (unsigned sector = 0; sector < GLANCE_SECTORS; sector++) {
        const int16_t *first = leads + (two_rows ? 2 : 4) * sector;
        const int16_t *second = first + (two_rows ? IX_SECTORS : 2);
        out[sector] = (int16_t)(first[0] + first[1] + second[0] + second[1]);
    }
}

/* Lets each sector take its own best shift, among those to which the probe is rolled already. */
double ix_glance(ix_encoder encoder, const ix_pair *pair) {
    const ix_geometry *geometry = &GEOMETRIES[encoder];
    int32_t furthest = (int32_t)pair->probe->max_shift + IX_SPARE_SHIFTS;
    int16_t best[GLANCE_SECTORS], leads[GLANCE_SECTORS];
    for (unsigned i = 0; i < GLANCE_SECTORS; i++) best[i] = INT16_MIN;
    for (int32_t slip = -GLANCE_REACH; slip <= GLANCE_REACH; slip++) {
        int32_t shift = pair->best.shift + slip * (int32_t)(geometry->cols / IX_SHEET_COLUMNS);
        count_leads(geometry, pair, IX_MAX(-furthest, IX_MIN(shift, furthest)), leads);
        for (unsigned i = 0; i < GLANCE_SECTORS; i++) best[i] = IX_MAX(best[i], leads[i]);
    }
    int32_t lead = 0;
    for (unsigned i = 0; i < GLANCE_SECTORS; i++) lead += best[i];
    glance_scale scale = GLANCES[encoder];
    double agreement = scale.offset + lead / (scale.noise * sqrt(IX_MAX(pair->best.overlap, 1)));
    if (agreement >= PROMISING) return INFINITY;
    return strength_of(encoder, agreement, pair->probe->max_shift);
}
