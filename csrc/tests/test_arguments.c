/* Wrong arguments give a status and a message, never a crash. */
#include <math.h>

#include "support.h"

#define INVALID(call) FAILS(IRISDEX_INVALID, call)

static batch people;
static irisdex_index *gallery;
static irisdex_results *results;

static void every_status_has_its_own_message(void) {
    for (irisdex_status a = IRISDEX_OK; a <= IRISDEX_READ_ONLY; a++)
        for (irisdex_status b = -1; b < a; b++)
            CHECK(strcmp(irisdex_status_message(a), irisdex_status_message(b)) != 0);
    CHECK(*irisdex_status_message(INT32_MAX) && *irisdex_flaw_message(UINT8_MAX));
    CHECK(strcmp(irisdex_version(), IRISDEX_VERSION) == 0);
}

static void null_pointers(void) {
    const irisdex_templates *some = &people.templates;
    irisdex_comparison out[16];
    irisdex_index *other;
    const irisdex_match *matches;
    uint64_t slot = 0;
    uint32_t rows;
    uint8_t flaws[4];
    double threshold;
    size_t count;

    INVALID(irisdex_find_flaws(NULL, flaws));
    INVALID(irisdex_find_flaws(some, NULL));
    INVALID(irisdex_compare(NULL, some, NULL, out));
    INVALID(irisdex_compare(some, NULL, NULL, out));
    INVALID(irisdex_compare(some, some, NULL, NULL));
    INVALID(irisdex_index_create(20, 512, NULL));
    INVALID(irisdex_index_shape(NULL, &rows, &rows));
    INVALID(irisdex_index_add(NULL, people.ids, some, NULL));
    INVALID(irisdex_index_add(gallery, NULL, some, NULL));
    INVALID(irisdex_index_add(gallery, people.ids, NULL, NULL));
    INVALID(irisdex_index_remove(NULL, people.ids, 1, NULL));
    INVALID(irisdex_index_remove(gallery, NULL, 1, NULL));
    INVALID(irisdex_index_remove_slots(NULL, &slot, 1));
    INVALID(irisdex_index_remove_slots(gallery, NULL, 1));
    INVALID(irisdex_index_fetch(NULL, &slot, 1, NULL, NULL, NULL));
    INVALID(irisdex_index_fetch(gallery, NULL, 1, NULL, NULL, NULL));
    INVALID(irisdex_index_save(NULL, "unwritten"));
    INVALID(irisdex_index_save(gallery, NULL));
    INVALID(irisdex_index_map(NULL, &other));
    INVALID(irisdex_index_map("unwritten", NULL));
    INVALID(irisdex_index_load(NULL, &other));
    INVALID(irisdex_index_load("unwritten", NULL));
    INVALID(irisdex_index_threshold(NULL, NULL, &threshold));
    INVALID(irisdex_index_threshold(gallery, NULL, NULL));
    INVALID(irisdex_index_search(NULL, some, NULL, &results));
    INVALID(irisdex_index_search(gallery, NULL, NULL, &results));
    INVALID(irisdex_index_search(gallery, some, NULL, NULL));
    INVALID(irisdex_index_duplicates(NULL, 0, 1, NULL, &results));
    INVALID(irisdex_index_duplicates(gallery, 0, 1, NULL, NULL));
    INVALID(irisdex_results_matches(NULL, 0, &matches, &count));

    results = search(gallery, &people, NULL);
    INVALID(irisdex_results_matches(results, 0, NULL, &count));
    INVALID(irisdex_results_matches(results, 0, &matches, NULL));
    irisdex_results_free(results);

    CHECK(irisdex_index_size(NULL) == 0 && irisdex_index_size(gallery) == 4);
    irisdex_index_free(NULL);
    irisdex_results_free(NULL);
}

static void impossible_or_mismatched_templates(void) {
    static const uint32_t shapes[][2] = {
        {0, 512}, {20, 0}, {1, IRISDEX_MAX_BITS + 1}, {1 << 16, 1 << 16}, {UINT32_MAX, UINT32_MAX}};
    irisdex_comparison out[16];
    irisdex_index *other;
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        irisdex_templates bad = {shapes[i][0], shapes[i][1], 1, people.codes, NULL};
        INVALID(irisdex_index_create(bad.rows, bad.cols, &other));
        INVALID(irisdex_compare(&bad, &bad, NULL, out));
        INVALID(irisdex_find_flaws(&bad, (uint8_t *)out));
    }
    const irisdex_templates wrong[] = {{512, 20, 1, people.codes, NULL},
                                       {20, 512, 1, NULL, people.masks},
                                       {20, 512, SIZE_MAX / 2, people.codes, NULL}};
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        note("batch %zu", i);
        INVALID(irisdex_compare(&wrong[i], &people.templates, NULL, out));
        INVALID(irisdex_compare(&people.templates, &wrong[i], NULL, out));
        INVALID(irisdex_index_add(gallery, people.ids, &wrong[i], NULL));
        INVALID(irisdex_index_search(gallery, &wrong[i], NULL, &results));
    }
}

static void empty_batches_and_indexes(void) {
    irisdex_templates none = {20, 512, 0, NULL, NULL};
    irisdex_index *empty;
    size_t count;
    OK(irisdex_compare(&none, &people.templates, NULL, NULL));
    OK(irisdex_index_create(20, 512, &empty));
    OK(irisdex_index_add(empty, NULL, &none, NULL));
    OK(irisdex_index_remove(empty, NULL, 0, NULL));
    OK(irisdex_index_remove(empty, people.ids, 4, NULL));
    OK(irisdex_index_remove_slots(empty, NULL, 0));

    irisdex_results *answers[4] = {search(empty, &people, NULL)};
    OK(irisdex_index_search(gallery, &none, NULL, &answers[1]));
    OK(irisdex_index_duplicates(empty, 0, UINT64_MAX, NULL, &answers[2]));
    OK(irisdex_index_duplicates(gallery, UINT64_MAX - 1, UINT64_MAX, NULL, &answers[3]));
    for (size_t i = 0; i < LENGTH(answers); i++) {
        irisdex_results_all(answers[i], &count);
        CHECK(count == 0 && isfinite(irisdex_results_work(answers[i])));
        irisdex_results_free(answers[i]);
    }
    irisdex_index_free(empty);
}

static void check_refused(irisdex_options options) {
    INVALID(irisdex_index_search(gallery, &people.templates, &options, &results));
}

static void check_same_as_default(const irisdex_options *options) {
    irisdex_results *given = search(gallery, &people, options),
                    *usual = search(gallery, &people, NULL);
    CHECK(same_results(given, usual));
    irisdex_results_free(given);
    irisdex_results_free(usual);
}

#define WITH(...) \
    (options = (irisdex_options)IRISDEX_OPTIONS_INIT, note(#__VA_ARGS__), __VA_ARGS__, options)

static void options_out_of_range(void) {
    static const uint64_t descending[] = {2, 1}, outside[] = {1, UINT64_MAX};
    irisdex_options options;
    check_refused((irisdex_options){0});
    check_refused(WITH(options.max_shift = -2));
    check_refused(WITH(options.method = 99));
    check_refused(WITH(options.plain = 1));
    check_refused(WITH(options.threshold = NAN));
    check_refused(WITH(options.threshold = -0.5));
    check_refused(WITH(options.false_identification_rate = 0));
    check_refused(WITH(options.false_match_rate = NAN));
    check_refused(WITH(options.false_match_rate = 2));
    check_refused(WITH(options.comparisons = -1));
    check_refused(WITH(options.slots = descending, options.slot_count = 2));
    check_refused(WITH(options.slots = outside, options.slot_count = 2));
}

static void huge_options_cost_no_more_than_the_index_needs(void) {
    irisdex_options options;
    (void)WITH(options.k = UINT64_MAX, options.threads = UINT32_MAX);
    check_same_as_default(&options);

    irisdex_comparison all[16], half[16];
    options.max_shift = INT32_MAX;
    OK(irisdex_compare(&people.templates, &people.templates, &options, all));
    options.max_shift = 256;
    OK(irisdex_compare(&people.templates, &people.templates, &options, half));
    for (size_t i = 0; i < LENGTH(all); i++) CHECK(same_comparison(all[i], half[i]));
}

/* A program built against a later header passes a longer struct, whose new fields would be lost. */
static void options_of_a_later_version_are_refused(void) {
    irisdex_options options;
    check_refused(WITH(options.size += 8));
    CHECK(strstr(irisdex_last_error(), "newer"));
}

int main(void) {
    people = eyes(20, 512, 4, true);
    gallery = index_of(&people);
    RUN(every_status_has_its_own_message);
    RUN(null_pointers);
    RUN(impossible_or_mismatched_templates);
    RUN(empty_batches_and_indexes);
    RUN(options_out_of_range);
    RUN(huge_options_cost_no_more_than_the_index_needs);
    RUN(options_of_a_later_version_are_refused);
    irisdex_index_free(gallery);
    free_batch(&people);
    return 0;
}
