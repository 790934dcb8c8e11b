/* Adding, removing and fetching, against an array that says which template is where. */
#include "support.h"

#define ABSENT UINT64_MAX

static void check_finds(const irisdex_index *index, const batch *people, size_t i, uint64_t slot) {
    irisdex_templates probe = slice(people, i, 1);
    irisdex_options options = IRISDEX_OPTIONS_INIT;
    options.threshold = 0.25;
    for (options.method = IRISDEX_EXACT; options.method <= IRISDEX_CASCADE; options.method++) {
        irisdex_results *results;
        const irisdex_match *matches;
        size_t count;
        OK(irisdex_index_search(index, &probe, &options, &results));
        OK(irisdex_results_matches(results, 0, &matches, &count));
        CHECK(count == (slot != ABSENT));
        CHECK(count == 0 || (matches->slot == slot && matches->id == people->ids[i]));
        irisdex_results_free(results);
    }
}

static void take_random_steps(uint32_t rows, uint32_t cols) {
    enum { POOL = 1500 };
    batch people = eyes(rows, cols, POOL, true), bare = people;
    bare.masks = NULL;
    uint64_t where[POOL], size = 0;
    const batch *source[POOL] = {NULL};
    for (size_t i = 0; i < POOL; i++) {
        people.ids[i] = i / 3;
        where[i] = ABSENT;
    }
    irisdex_index *index;
    OK(irisdex_index_create(rows, cols, &index));

    for (int step = 0; step < 150; step++) {
        note("%u x %u, step %d", rows, cols, step);
        size_t i = random_below(POOL);
        if (where[i] == ABSENT) {
            size_t count = 1, most = 1 + random_below(200);
            while (count < most && i + count < POOL && where[i + count] == ABSENT) count++;
            const batch *from = random_below(3) ? &people : &bare;
            irisdex_templates some = slice(from, i, count);
            OK(irisdex_index_add(index, &people.ids[i], &some, &where[i]));
            for (size_t j = i; j < i + count; j++) source[j] = from;
            size += count;
        } else if (random_below(2)) {
            OK(irisdex_index_remove_slots(index, &where[i], 1));
            where[i] = ABSENT;
            size--;
        } else {
            uint64_t ids[] = {POOL, people.ids[i], people.ids[i]}, removed;
            OK(irisdex_index_remove(index, ids, LENGTH(ids), &removed));
            size -= removed;
            for (size_t j = i / 3 * 3; j < i / 3 * 3 + 3; j++) {
                removed -= where[j] != ABSENT;
                where[j] = ABSENT;
            }
            CHECK(removed == 0);
        }
        CHECK(irisdex_index_size(index) == size);
        check_finds(index, &people, i, where[i]);
    }
    for (size_t i = 0; i < POOL; i += 7)
        if (where[i] != ABSENT) check_holds(index, where[i], source[i], i);
    irisdex_index_free(index);
    free_batch(&people);
}

static void random_additions_and_removals(void) {
    take_random_steps(20, 512);
    take_random_steps(9, 101);
}

static void one_blank_template_refuses_the_whole_batch(void) {
    batch people = eyes(20, 512, 600, true);
    memset(people.masks + 599 * people.bytes, 0, people.bytes);
    irisdex_index *index;
    OK(irisdex_index_create(20, 512, &index));
    FAILS(IRISDEX_UNUSABLE, irisdex_index_add(index, people.ids, &people.templates, NULL));
    CHECK(irisdex_index_size(index) == 0);
    check_finds(index, &people, 0, ABSENT);

    uint8_t flaws[600];
    OK(irisdex_find_flaws(&people.templates, flaws));
    for (size_t i = 0; i < 600; i++) CHECK(!flaws[i] == (i < 599));
    irisdex_index_free(index);
    free_batch(&people);
}

static void one_vacant_slot_refuses_the_whole_removal(void) {
    batch people = eyes(20, 512, 3, true);
    irisdex_index *index = index_of(&people);
    uint64_t slots[] = {0, 1, 3};
    FAILS(IRISDEX_INVALID, irisdex_index_remove_slots(index, slots, 3));
    CHECK(irisdex_index_size(index) == 3);
    check_finds(index, &people, 0, 0);
    OK(irisdex_index_remove_slots(index, &slots[1], 1));
    FAILS(IRISDEX_INVALID, irisdex_index_remove_slots(index, slots, 2));
    FAILS(IRISDEX_INVALID, irisdex_index_fetch(index, &slots[1], 1, people.ids, NULL, NULL));
    CHECK(irisdex_index_size(index) == 2);
    irisdex_index_free(index);
    free_batch(&people);
}

int main(void) {
    RUN(random_additions_and_removals);
    RUN(one_blank_template_refuses_the_whole_batch);
    RUN(one_vacant_slot_refuses_the_whole_removal);
    return 0;
}
