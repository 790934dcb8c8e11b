/* Saving, mapping and loading an index. */
#include <sys/stat.h>

#include "support.h"

#define PATH "files.index"

static void check_round_trip(uint32_t rows, uint32_t cols, size_t count, bool masked) {
    note("%u x %u, %zu templates, masked %d", rows, cols, count, masked);
    batch people = eyes(rows, cols, count, masked), probes = eyes(rows, cols, 3, true);
    irisdex_index *original = index_of(&people), *mapped, *loaded;
    if (count > 1) {
        recapture(&probes, 0, &people, count - 1, 1, 10);
        recapture(&probes, 1, &people, 0, 1, 10);
        OK(irisdex_index_remove(original, people.ids, 1, NULL));
    }
    OK(irisdex_index_save(original, PATH));
    OK(irisdex_index_map(PATH, &mapped));
    OK(irisdex_index_load(PATH, &loaded));
    check_same_answers(original, mapped, &probes);
    check_same_answers(original, loaded, &probes);
    if (count) check_holds(mapped, count - 1, &people, count - 1);

    uint32_t shape[2];
    OK(irisdex_index_shape(mapped, &shape[0], &shape[1]));
    CHECK(shape[0] == rows && shape[1] == cols);

    uint64_t slot = 1;
    FAILS(IRISDEX_READ_ONLY, irisdex_index_add(mapped, probes.ids, &probes.templates, NULL));
    FAILS(IRISDEX_READ_ONLY, irisdex_index_remove(mapped, probes.ids, 1, NULL));
    FAILS(IRISDEX_READ_ONLY, irisdex_index_remove_slots(mapped, &slot, 1));
    OK(irisdex_index_add(loaded, probes.ids, &probes.templates, NULL));
    OK(irisdex_index_add(original, probes.ids, &probes.templates, NULL));
    check_same_answers(original, loaded, &probes);

    irisdex_index_free(original);
    irisdex_index_free(mapped);
    irisdex_index_free(loaded);
    free_batch(&people);
    free_batch(&probes);
}

static void a_saved_index_answers_as_the_original(void) {
    check_round_trip(20, 512, 1100, true);
    check_round_trip(20, 512, 512, false);
    check_round_trip(20, 512, 0, false);
    check_round_trip(5, 67, 1, true);
    check_round_trip(5, 67, 513, true);
}

static void a_removed_person_leaves_no_trace_in_the_file(void) {
    size_t sizes[2];
    uint8_t *files[2];
    batch people = eyes(20, 512, 3, true), others = eyes(20, 512, 1, true);
    for (int i = 0; i < 2; i++) {
        irisdex_index *index = index_of(&people);
        OK(irisdex_index_remove(index, &people.ids[1], 1, NULL));
        OK(irisdex_index_save(index, PATH));
        irisdex_index_free(index);
        files[i] = read_file(PATH, &sizes[i]);
        recapture(&people, 1, &others, 0, 0, 0);
        people.ids[1] = 77;
    }
    CHECK(sizes[0] == sizes[1] && memcmp(files[0], files[1], sizes[0]) == 0);
    free(files[0]);
    free(files[1]);
    free_batch(&people);
    free_batch(&others);
}

static void paths_that_lead_nowhere(void) {
    irisdex_index *index, *other;
    OK(irisdex_index_create(20, 512, &index));
    FAILS(IRISDEX_IO, irisdex_index_save(index, "no-such-folder/index"));
    CHECK(strstr(irisdex_last_error(), "no-such-folder"));
    FAILS(IRISDEX_IO, irisdex_index_map("no-such-file", &other));
    CHECK(strstr(irisdex_last_error(), "no-such-file"));
    FAILS(IRISDEX_IO, irisdex_index_load("no-such-file", &other));
    CHECK(irisdex_index_map(".", &other) != IRISDEX_OK);
    CHECK(irisdex_index_load(".", &other) != IRISDEX_OK);
    irisdex_index_free(index);
}

#ifndef _WIN32 /* which has no mode bits, and cannot replace a mapped file */
static void saving_replaces_the_file_under_a_reader(void) {
    batch people = eyes(20, 512, 5, true);
    irisdex_index *index = index_of(&people), *before, *after;
    OK(irisdex_index_save(index, PATH));
    OK(irisdex_index_map(PATH, &before));
    OK(irisdex_index_remove(index, people.ids, 5, NULL));
    OK(irisdex_index_save(index, PATH));
    check_holds(before, 4, &people, 4);

    OK(irisdex_index_save(before, PATH));
    OK(irisdex_index_map(PATH, &after));
    check_same_answers(before, after, &people);

    struct stat file;
    CHECK(stat(PATH, &file) == 0 && (file.st_mode & 077) == 0);
    irisdex_index_free(index);
    irisdex_index_free(before);
    irisdex_index_free(after);
    free_batch(&people);
}
#endif

int main(void) {
    RUN(a_saved_index_answers_as_the_original);
    RUN(a_removed_person_leaves_no_trace_in_the_file);
    RUN(paths_that_lead_nowhere);
#ifndef _WIN32
    RUN(saving_replaces_the_file_under_a_reader);
#endif
    return remove(PATH);
}
