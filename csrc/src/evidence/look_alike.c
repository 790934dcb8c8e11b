/* A correlation here is the share of bits that agree, less the share that differ. The constants
 * were fitted on real eyes with simulated dirt and lenses; bench/look_alikes.py checks them. */
#include "evidence/look_alike.h"

#include <math.h>
#include <string.h>

#include "evidence/agreement_map.h"
#include "evidence/capture_record.h"
#include "evidence/second_look.h"

#define TURN 6.283185307179586

/* Weights of the rings. A lens leaves the innermost clear, and the inner ones more or less. */
static const double INNERMOST[IX_RINGS] = {1, 1};
static const double INNER[IX_RINGS] = {1, 5 / 6.0, 4 / 6.0, 3 / 6.0, 2 / 6.0, 1 / 6.0};
static const double OUTER[IX_RINGS] = {0, 0, 0, 0, 0, 0, 1, 1, 1, 1};
static const double WHOLE[IX_RINGS] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

/* 0 up to `from`, 1 from `to` on, and a straight line between. */
static double ramp(double x, double from, double to) {
    return fmin(fmax((x - from) / (to - from), 0), 1);
}

static double ring_total(const int32_t cells[IX_RINGS][IX_SECTORS], const double *weights) {
    double total = 0;
    for (unsigned ring = 0; ring < IX_RINGS; ring++) {
        int32_t sum = 0;
        for (unsigned sector = 0; sector < IX_SECTORS; sector++) sum += cells[ring][sector];
        total += weights[ring] * sum;
    }
    return total;
}

/* Rings that hardly show say nothing, so their correlation is drawn towards 0. */
static double correlation(const ix_agreement_map *map, const double *weights) {
    return ring_total(map->lead, weights) / (ring_total(map->overlap, weights) + 60);
}

/* ---- A printed lens: it agrees in the outer rings, and not beside the pupil ---- */

/* The mean of two captures' signs of a print. Each is about 0 for a usual bare iris. */
typedef struct {
    double contrast, evenness, contrast_step, size, dilation;
} print_signs;

static print_signs signs_of_print(const ix_capture_record records[2]) {
    print_signs mean = {0};
    for (const ix_capture_record *each = records; each < records + 2; each++) {
        double inner = fmax(each->inner_contrast, 0.002), outer = fmax(each->outer_contrast, 0.002);
        mean.contrast += log(outer / 0.025) / 2;
        mean.evenness += (each->outer_evenness - 0.31) / 2;
        mean.contrast_step += log(outer / inner) / 2;
        mean.size += log(each->iris.radius / 80) / 2;
        mean.dilation += (each->pupil.radius / each->iris.radius - 0.4) / 2;
    }
    return mean;
}

/* The inner rings must agree the better, the more the images look printed. Also where the iris is
 * large, since its inner rings are then its best, or the pupil wide, since a print then reaches
 * further into them. */
static double share_beyond_lens(const ix_agreement_map *map, const ix_capture_record records[2]) {
    print_signs signs = signs_of_print(records);
    double outer = correlation(map, OUTER);
    double needed = 0.2 + 0.25 * outer + 0.04 * signs.contrast + 0.75 * signs.evenness +
                    0.135 * signs.contrast_step + 0.16 * signs.size + 0.5 * signs.dilation;
    double margin = correlation(map, INNER) - needed;

    /* Under a plain print, the innermost rings may still show who wears it. The lower their
     * contrast beside the print's, the less of it can lie on them. */
    double printed_share = fmin(exp(-2 * signs.contrast_step), 1);
    double innermost_needed = 0.28 + printed_share * fmax(outer, 0);
    margin = fmax(margin, correlation(map, INNERMOST) - innermost_needed);
    return ramp(margin, -0.03, 0.06);
}

/* Without records, nothing but the bits can speak of a print. */
static double share_beyond_unseen_lens(const ix_agreement_map *map, bool aligned) {
    double outer = correlation(map, OUTER), inner = correlation(map, INNER);
    double needed = aligned ? 0.1 + 0.3 * outer : 0.3 * outer;
    return ramp(inner - fmin(needed, 0.3), -0.03, 0.03);
}

/* ---- A dirty camera: it agrees where the two codes were read from the same pixels ---- */

/* The correlation that the dirt would give two codes from the very same pixels. */
static double dirt_correlation(const ix_capture_record records[2]) {
    const ix_capture_record *one = &records[0], *other = &records[1];
    double radius = (one->iris.radius + other->iris.radius) / 2;
    int octave = radius < 128 ? 1 : IX_MAX(one->first_octave, other->first_octave);
    double fine = ix_fingerprint_correlation(one, other, octave);
    double middle = ix_fingerprint_correlation(one, other, octave + 1);
    double coarse = ix_fingerprint_correlation(one, other, octave + 2);

    /* The same skin in the same place agrees too, and mostly in the coarse octaves. */
    double scene = ix_scene_correlation(one, other), skin = fmax(scene - 0.5, 0);
    fine -= 0.25 * skin, middle -= 0.8 * skin, coarse -= 1.3 * skin;

    /* The code is blind to dirt that is coarse beside the iris. */
    double coarse_weight = ramp(ldexp(radius, -(octave + 2)), 7.5, 11);
    double dirt = fmax(1.25 * (fine + middle), 1.2 * coarse_weight * coarse);
    double same_picture = ramp(scene, 0.8, 0.9);
    return fmin(fmax(dirt, 0), 0.75) * (1 - same_picture);
}

typedef struct {
    double x, y;
} point;

/* Where in its image a code was read, at a depth from 0 to 1 and in a direction. */
static point place(const ix_capture_record *record, double depth, point direction) {
    ix_circle pupil = record->pupil, iris = record->iris;
    double radius = pupil.radius + depth * (iris.radius - pupil.radius);
    return (point){pupil.x + depth * (iris.x - pupil.x) + radius * direction.x,
                   pupil.y + depth * (iris.y - pupil.y) + radius * direction.y};
}

/* From 0 to 1: how nearly the compared bits come from the same pixels. The second record's code
 * was rolled by `shift` turns. */
static double coincidence(const ix_agreement_map *map, const ix_capture_record records[2],
                          double shift) {
    double reach = 0.08 * (records[0].iris.radius + records[1].iris.radius) / 2, near = 0;
    for (unsigned sector = 0; sector < IX_SECTORS; sector++) {
        double middle = (sector + 0.5) / IX_SECTORS;
        double first = TURN * (middle + records[0].turn);
        double second = TURN * (middle + records[1].turn - shift);
        point directions[2] = {{cos(first), sin(first)}, {cos(second), sin(second)}};
        for (unsigned ring = 0; ring < IX_RINGS; ring++) {
            double depth = (ring + 0.5) / IX_RINGS;
            point one = place(&records[0], depth, directions[0]);
            point other = place(&records[1], depth, directions[1]);
            double across = (one.x - other.x) / reach, down = (one.y - other.y) / reach;
            near += map->overlap[ring][sector] / (1 + across * across + down * down);
        }
    }
    double mean = near / fmax(ring_total(map->overlap, WHOLE), 1);
    return mean * sqrt(mean);
}

static double share_beyond_dirt(const ix_agreement_map *map, const ix_capture_record records[2],
                                double shift) {
    double explained = dirt_correlation(records) * coincidence(map, records, shift);
    return fmax(1 - explained / fmax(correlation(map, WHOLE), 0.01), 0);
}

/* ---- Both ---- */

static double share_of_any_codes(const ix_pair *pair) {
    const ix_probe *probe = pair->probe;
    if (probe->shape.rows < 8 || probe->shape.bits < 2048) return 1; /* too few for rings */
    ix_rows stored = pair->stored;
    if (!stored.masks) stored.masks = probe->all_usable;
    ix_agreement_map map;
    ix_map_rows(&probe->shape, ix_rolled(probe, pair->best.shift), stored, &map);
    return share_beyond_unseen_lens(&map, false);
}

double ix_own_share(ix_encoder encoder, const ix_pair *pair) {
    if (!ix_has_second_look(encoder, pair)) return share_of_any_codes(pair);
    const ix_geometry *geometry = ix_geometry_of(encoder);
    ix_rows fixed = pair->stored, moved = ix_rolled(pair->probe, 0);
    int32_t shift = pair->best.shift;
    if (ix_comes_first(moved, fixed, pair->probe->shape.bytes)) {
        fixed = moved, moved = pair->stored, shift = -shift;
    }
    ix_agreement_map map;
    ix_map_aligned(pair->probe->kernel, geometry, fixed, moved, shift, &map);
    ix_capture_record records[2];
    if (!ix_read_capture_record(encoder, fixed.codes, &records[0]) ||
        !ix_read_capture_record(encoder, moved.codes, &records[1])) {
        return share_beyond_unseen_lens(&map, true);
    }
    double turns = (double)shift / geometry->cols;
    return fmin(share_beyond_lens(&map, records), share_beyond_dirt(&map, records, turns));
}
