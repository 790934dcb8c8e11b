/* A damaged file is refused or gives the right answer, and never another. */
#include "support.h"

#define PATH "damage.index"

enum { PEOPLE = 9 };

static batch people;
static irisdex_results *expected;
static uint8_t *intact;
static size_t size;

/* Everyone is a probe, so any change that matters changes an answer. */
static bool is_usable(const irisdex_index *index) {
    irisdex_options options = IRISDEX_OPTIONS_INIT;
    options.max_shift = 1;
    options.threshold = 0.25;
    bool usable = true;
    for (options.method = IRISDEX_EXACT; options.method <= IRISDEX_CASCADE; options.method++) {
        irisdex_results *results;
        irisdex_status status = irisdex_index_search(index, &people.templates, &options, &results);
        usable &= status == IRISDEX_OK;
        CHECK(status == IRISDEX_OK || status == IRISDEX_DAMAGED);
        if (status) continue;
        if (expected) {
            CHECK(same_results(results, expected));
            irisdex_results_free(results);
        } else {
            expected = results;
        }
    }
    return usable;
}

/* Whether loading refuses these bytes. If it does not, they must work. */
static bool is_refused(const uint8_t *bytes, size_t length) {
    write_file(PATH, bytes, length);
    irisdex_index *index;
    irisdex_status status = irisdex_index_map(PATH, &index);
    CHECK(status == IRISDEX_OK || status == IRISDEX_DAMAGED);
    if (!status) {
        is_usable(index);
        irisdex_index_free(index);
    }

    status = irisdex_index_load(PATH, &index);
    if (status) {
        CHECK(status == IRISDEX_DAMAGED && strstr(irisdex_last_error(), PATH));
        return true;
    }
    CHECK(is_usable(index));
    for (size_t i = 1; i < PEOPLE; i++) check_holds(index, i, &people, i);
    irisdex_index_free(index);
    return false;
}

static void every_bit_of_the_header(void) {
    for (size_t bit = 0; bit < 64 * 8; bit++) {
        note("bit %zu", bit);
        put_bit(intact, bit, !get_bit(intact, bit));
        CHECK(is_refused(intact, size));
        put_bit(intact, bit, !get_bit(intact, bit));
    }
}

static void cut_off_extended_or_foreign(void) {
    for (size_t length = 0; length < size; length += 1 + length / 16) {
        note("%zu bytes", length);
        CHECK(is_refused(intact, length));
    }
    CHECK(is_refused(intact, size - 1));
    uint8_t *longer = allocate(size + 1, 1);
    CHECK(is_refused(longer, size));
    CHECK(is_refused(memcpy(longer, intact, size), size + 1));
    CHECK(is_refused(people.codes, people.bytes));
    free(longer);
}

static void random_damage(void) {
    uint8_t *copy = allocate(size, 1);
    int refused = 0;
    for (int round = 0; round < 600; round++) {
        size_t length = 1 + random_below(1u << random_below(13));
        size_t at = random_below((uint32_t)(size - length + 1));
        note("round %d: %zu bytes at %zu", round, length, at);
        memcpy(copy, intact, size);
        switch (round % 4) {
        case 0: copy[at] ^= (uint8_t)(1 << random_below(8)); break;
        case 1: memset(copy + at, 0, length); break;
        case 2: memset(copy + at, 0xff, length); break;
        default: memcpy(copy + at, intact + random_below((uint32_t)(size - length + 1)), length);
        }
        refused += is_refused(copy, size);
    }
    CHECK(refused > 150); /* the rest changed nothing, or only unused slots */
    free(copy);
}

int main(void) {
    people = eyes(20, 512, PEOPLE, true);
    irisdex_index *index = index_of(&people);
    OK(irisdex_index_remove(index, people.ids, 1, NULL));
    OK(irisdex_index_save(index, PATH));
    CHECK(is_usable(index));
    irisdex_index_free(index);
    intact = read_file(PATH, &size);
    CHECK(!is_refused(intact, size));

    RUN(every_bit_of_the_header);
    RUN(cut_off_extended_or_foreign);
    RUN(random_damage);

    free(intact);
    irisdex_results_free(expected);
    free_batch(&people);
    return remove(PATH);
}
