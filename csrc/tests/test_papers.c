/* Every kernel against bit-by-bit versions of the two papers' steps. */
#include <math.h>

#include "support.h"

/* ---- Bloom filters ---- */

static void naive_transform(const batch *from, size_t i, uint32_t width, uint32_t height,
                            uint32_t shift, size_t words, uint64_t *out) {
    size_t rows = from->templates.rows, cols = from->templates.cols;
    size_t bands = (rows + height - 1) / height, blocks = (cols + width - 1) / width;
    for (size_t band = 0; band < bands; band++) {
        size_t top = band ? band * (rows - height) / (bands - 1) : 0;
        for (size_t col = 0; col < cols; col++) {
            size_t index = 0, usable = 0;
            for (size_t row = 0; row < height; row++) {
                size_t bit = i * from->bytes * 8 + (top + row) * cols + col;
                index |= (size_t)get_bit(from->codes, bit) << row;
                usable += !from->masks || get_bit(from->masks, bit);
            }
            uint64_t *filter = out + (band * blocks + (col + shift) % cols / width) * words;
            if (3 * usable >= height) filter[index / 64] |= UINT64_C(1) << index % 64;
        }
    }
}

static double naive_ds(const uint64_t *a, const uint64_t *b, size_t filters, size_t words) {
    double sum = 0, counted = 0;
    for (size_t filter = 0; filter < filters; filter++, a += words, b += words) {
        double in_a = 0, in_b = 0, in_one = 0;
        for (size_t word = 0; word < words; word++) {
            in_a += __builtin_popcountll(a[word]);
            in_b += __builtin_popcountll(b[word]);
            in_one += __builtin_popcountll(a[word] ^ b[word]);
        }
        if (in_a && in_b) sum += in_one / (in_a + in_b), counted++;
    }
    return counted ? sum / counted : 1;
}

static void check_bloom(uint32_t rows, uint32_t cols, uint32_t width, uint32_t height) {
    enum { COUNT = 3, PAIRS = 4 };
    static const uint64_t pairs[PAIRS][2] = {{0, 1}, {1, 1}, {2, 0}, {1, 0}};
    int32_t shift = (int32_t)random_below(2 * cols) - (int32_t)cols;
    batch codes = noise(rows, cols, COUNT, random_below(2));
    if (codes.masks) memset(codes.masks + 2 * codes.bytes, 0, codes.bytes);
    note("%u x %u, w %u, h %u, shift %d", rows, cols, width, height, shift);

    irisdex_filters filters = {.count = COUNT};
    OK(irisdex_bloom_layout(rows, cols, width, height, &filters.filters, &filters.words));
    CHECK(filters.filters == ((rows + height - 1) / height) * ((cols + width - 1) / width));
    size_t each = (size_t)filters.filters * filters.words, bytes = COUNT * each * sizeof(uint64_t);
    uint64_t *expected = allocate(bytes, 1), *found = allocate(bytes, 1);
    for (size_t i = 0; i < COUNT; i++) {
        naive_transform(&codes, i, width, height, (uint32_t)shift + cols, filters.words,
                        expected + i * each);
    }
    filters.bits = expected;

    double portable[PAIRS], scores[PAIRS];
    for (size_t kernel = 0; next_kernel(&kernel);) {
        memset(found, 0xff, bytes);
        OK(irisdex_bloom_transform(&codes.templates, width, height, shift, found));
        CHECK(memcmp(found, expected, bytes) == 0);
        OK(irisdex_bloom_scores(&filters, &filters, (const uint64_t *)pairs, PAIRS, NULL, scores));
        if (kernel == 1) memcpy(portable, scores, sizeof scores);
        for (size_t i = 0; i < PAIRS; i++) {
            const uint64_t *a = expected + pairs[i][0] * each, *b = expected + pairs[i][1] * each;
            CHECK(fabs(scores[i] - naive_ds(a, b, filters.filters, filters.words)) < 1e-12);
            CHECK(scores[i] == portable[i]);
        }
    }
    uint64_t outside[] = {0, COUNT};
    FAILS(IRISDEX_INVALID, irisdex_bloom_scores(&filters, &filters, outside, 1, NULL, scores));
    free(expected);
    free(found);
    free_batch(&codes);
}

static void bloom_filters_and_their_scores(void) {
    for (uint32_t height = 8; height <= 12; height += 2) check_bloom(20, 512, 32, height);
    check_bloom(20, 33, 40, IRISDEX_BLOOM_MAX_HEIGHT);
    for (int round = 0; round < 60; round++) {
        uint32_t height = 1 + random_below(13);
        check_bloom(height + random_below(9), 1 + random_below(140), 1 + random_below(40), height);
    }
}

/* ---- Incremental matching ---- */

enum { PEOPLE = 21, WINDOWS = 4, MAX_SHIFT = 2, SHIFTS = 2 * MAX_SHIFT + 1 };

/* The score over the bits order[0]..order[end - 1] of the references. */
static double partial_score(const batch *probe, const batch *people, size_t slot, int shift,
                            const uint32_t *order, uint32_t end) {
    int cols = (int)people->templates.cols;
    double d = 0, n = 0;
    for (uint32_t i = 0; i < end; i++) {
        int row = (int)order[i] / cols, col = (int)order[i] % cols;
        size_t a = (size_t)(row * cols + (col - shift + cols) % cols);
        size_t b = slot * people->bytes * 8 + order[i];
        if (probe->masks && !get_bit(probe->masks, a)) continue;
        if (people->masks && !get_bit(people->masks, b)) continue;
        n++;
        d += get_bit(probe->codes, a) != get_bit(people->codes, b);
    }
    return n ? 0.5 - (0.5 - d / n) * sqrt(n / end) : 0.5;
}

/* Writes the score of each template that stays to the end, and infinity for the rest. */
static void naive_incremental(const batch *probe, const batch *people, const uint32_t *order,
                              const uint32_t *ends, const double *tolerances, double *scores,
                              uint32_t *staying) {
    for (size_t window = 0; window < WINDOWS; window++) {
        double best = INFINITY;
        for (size_t slot = 0; slot < PEOPLE; slot++) {
            if (isinf(scores[slot])) continue;
            scores[slot] = 1;
            for (int shift = -MAX_SHIFT; shift <= MAX_SHIFT; shift++) {
                double score = partial_score(probe, people, slot, shift, order, ends[window]);
                scores[slot] = fmin(scores[slot], score);
            }
            best = fmin(best, scores[slot]);
        }
        for (size_t slot = 0; slot < PEOPLE; slot++) {
            if (tolerances && scores[slot] > best + tolerances[window]) scores[slot] = INFINITY;
            staying[window] += !isinf(scores[slot]);
        }
    }
}

static void check_incremental(uint32_t rows, uint32_t cols, const double *tolerances) {
    batch people = noise(rows, cols, PEOPLE, random_below(2));
    batch probe = noise(rows, cols, 1, random_below(2));
    recapture(&probe, 0, &people, PEOPLE - 1, -1, 5);
    uint32_t bits = rows * cols, *order = allocate(bits, sizeof *order), ends[WINDOWS];
    for (uint32_t i = 0; i < bits; i++) {
        uint32_t other = random_below(i + 1);
        order[i] = order[other], order[other] = i;
    }
    for (uint32_t i = 0, end = 40; i < WINDOWS; i++) {
        ends[i] = end += 1 + random_below((bits - 40) / WINDOWS);
    }
    note("%u x %u, windows to %u %u %u %u", rows, cols, ends[0], ends[1], ends[2], ends[3]);

    uint64_t slots[PEOPLE];
    for (size_t i = 0; i < PEOPLE; i++) slots[i] = i;
    double scores[PEOPLE] = {[3] = INFINITY};
    uint32_t staying[WINDOWS] = {0};
    naive_incremental(&probe, &people, order, ends, tolerances, scores, staying);

    irisdex_options options = IRISDEX_OPTIONS_INIT;
    options.max_shift = MAX_SHIFT;
    for (size_t kernel = 0; next_kernel(&kernel);) {
        irisdex_sorted *sorted;
        OK(irisdex_sorted_create(rows, cols, order, ends, WINDOWS, &sorted));
        OK(irisdex_sorted_put(sorted, slots, &people.templates));
        OK(irisdex_sorted_erase(sorted, (uint64_t[]){3, 3, 500}, 3));
        CHECK(irisdex_sorted_size(sorted) == PEOPLE - 1);

        irisdex_exclusion rule = {tolerances, NULL, 0};
        irisdex_candidate best[PEOPLE];
        irisdex_step steps[WINDOWS];
        OK(irisdex_sorted_search(sorted, &probe.templates, &rule, &options, PEOPLE, best, steps));
        CHECK(best[0].slot == PEOPLE - 1 && best[0].shift == -1);
        CHECK(steps[0].bits == (uint64_t)(PEOPLE - 1) * SHIFTS * ends[0]);
        for (size_t i = 0; i < WINDOWS; i++) CHECK(steps[i].templates == staying[i]);
        for (size_t i = 0; i < staying[WINDOWS - 1]; i++) {
            CHECK(best[i].slot < PEOPLE && fabs(best[i].score - scores[best[i].slot]) < 1e-12);
            CHECK(i == 0 || best[i - 1].score <= best[i].score);
        }
        CHECK(best[staying[WINDOWS - 1]].slot == IRISDEX_NO_SLOT);

        rule.eager = 1;
        OK(irisdex_sorted_search(sorted, &probe.templates, &rule, &options, 1, best, NULL));
        CHECK(best[0].slot == PEOPLE - 1 && best[0].shift == -1);
        irisdex_sorted_free(sorted);
    }
    free(order);
    free_batch(&people);
    free_batch(&probe);
}

static void partial_and_incremental_matching(void) {
    static const double tolerances[WINDOWS] = {0.40123, 0.38123, 0.36123, 0.35123};
    check_incremental(20, 512, tolerances);
    for (int round = 0; round < 30; round++) {
        check_incremental(3 + random_below(6), 50 + random_below(200),
                          round % 3 ? tolerances : NULL);
    }
}

/* Enough work for threads to split one probe's first window, and more shifts than a word has bits.
 * The first half of the store has no masks. */
static void threads_share_one_probe(void) {
    enum { MANY = 3000, KEEP = 5 };
    static uint64_t slots[MANY];
    static uint32_t order[512], ends[] = {64, 512};
    for (uint32_t i = 0; i < MANY; i++) slots[i] = i;
    for (uint32_t i = 0; i < 512; i++) order[i] = i * 5 % 512;
    batch people = noise(2, 256, MANY, true), probe = noise(2, 256, 1, false);
    recapture(&probe, 0, &people, MANY - 1, 37, 5);
    irisdex_templates bare = slice(&people, 0, MANY / 2), rest = slice(&people, MANY / 2, MANY / 2);
    bare.masks = NULL;
    irisdex_sorted *sorted;
    OK(irisdex_sorted_create(2, 256, order, ends, 2, &sorted));
    OK(irisdex_sorted_put(sorted, slots, &bare));
    OK(irisdex_sorted_put(sorted, slots + MANY / 2, &rest));
    memset(people.masks, 0xff, MANY / 2 * people.bytes);

    irisdex_options options = IRISDEX_OPTIONS_INIT;
    options.max_shift = 40;
    irisdex_candidate best[2][KEEP];
    for (size_t i = 0; i < 2; i++) {
        options.threads = i ? 3 : 1;
        OK(irisdex_sorted_search(sorted, &probe.templates, &(irisdex_exclusion){0}, &options, KEEP,
                                 best[i], NULL));
    }
    CHECK(memcmp(best[0], best[1], sizeof *best) == 0 && best[0][0].slot == MANY - 1);
    for (size_t i = 0; i < KEEP; i++) {
        irisdex_comparison whole = naive_compare(&probe, 0, &people, best[0][i].slot, &options);
        CHECK(fabs(best[0][i].score - whole.score) < 1e-12 && best[0][i].shift == whole.shift);
    }
    irisdex_sorted_free(sorted);
    free_batch(&people);
    free_batch(&probe);
}

static void wrong_settings_are_refused(void) {
    uint32_t filters, words, order[] = {0, 1, 64}, ends[] = {2, 2};
    irisdex_sorted *sorted;
    FAILS(IRISDEX_INVALID, irisdex_bloom_layout(20, 512, 0, 10, &filters, &words));
    FAILS(IRISDEX_INVALID, irisdex_bloom_layout(8, 512, 32, 10, &filters, &words));
    FAILS(IRISDEX_INVALID, irisdex_bloom_layout(64, 512, 32, 21, &filters, &words));
    FAILS(IRISDEX_INVALID, irisdex_sorted_create(1, 64, order, ends, 2, &sorted));
    FAILS(IRISDEX_INVALID, irisdex_sorted_create(1, 64, order, ends, 0, &sorted));
    FAILS(IRISDEX_INVALID, irisdex_sorted_create(1, 64, order, (uint32_t[]){3}, 1, &sorted));
    FAILS(IRISDEX_INVALID, irisdex_sorted_create(1, 64, NULL, ends, 1, &sorted));
}

int main(void) {
    RUN(bloom_filters_and_their_scores);
    RUN(partial_and_incremental_matching);
    RUN(threads_share_one_probe);
    RUN(wrong_settings_are_refused);
    return 0;
}
