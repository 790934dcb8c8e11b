/* Files with wrong fields under right checksums, as a faulty writer would make them. Whatever
 * the loader accepts is then used in every way, for the sanitisers to watch. */
#include "index/index.h"
#include "support.h"

#define PATH "forged.index"

enum { PEOPLE = 8, HEADER = 64 };

static void tolerate(irisdex_status status) {
    CHECK(status == IRISDEX_OK || status == IRISDEX_DAMAGED || status == IRISDEX_INVALID ||
          status == IRISDEX_READ_ONLY || status == IRISDEX_UNUSABLE);
}

static void use(irisdex_index *index) {
    uint32_t rows, cols;
    OK(irisdex_index_shape(index, &rows, &cols));
    batch probes = eyes(rows, cols, 2, true);
    irisdex_options options = IRISDEX_OPTIONS_INIT;
    options.max_shift = 2;
    options.method = IRISDEX_EXACT + random_below(2);
    options.threshold = random_below(4) ? 0.35 : IRISDEX_DEFAULT;
    irisdex_results *results;
    tolerate(irisdex_index_search(index, &probes.templates, &options, &results));
    irisdex_results_free(results);
    tolerate(irisdex_index_duplicates(index, 0, UINT64_MAX, &options, &results));
    irisdex_results_free(results);
    tolerate(irisdex_index_add(index, probes.ids, &probes.templates, NULL));
    for (uint64_t slot = 0; slot < irisdex_index_slots(index); slot++) {
        uint8_t state;
        OK(irisdex_index_check(index, slot, 1, &state));
        tolerate(irisdex_index_fetch(index, &slot, 1, probes.ids, probes.codes, probes.masks));
    }
    tolerate(irisdex_index_remove(index, probes.ids, 2, NULL));
    free_batch(&probes);
}

/* Changes one 32-bit field after the magic to something near it, small, or at an edge. */
static void forge_header(uint8_t *file) {
    static const uint32_t edges[] = {0, 1, 64, 512, 1 << 20, INT32_MAX, 1u << 31, UINT32_MAX};
    uint32_t value;
    uint8_t *field = file + 8 + 4 * random_below(12);
    memcpy(&value, field, sizeof value);
    uint32_t choices[] = {value + 1,
                          value - 1,
                          value / 2,
                          value - 64,
                          random_below(2 * PEOPLE),
                          edges[random_below(LENGTH(edges))]};
    memcpy(field, &choices[random_below(LENGTH(choices))], sizeof value);

    memset(file + HEADER - 8, 0, 8);
    uint64_t checksum = ix_kernel()->checksum(file, HEADER);
    memcpy(file + HEADER - 8, &checksum, sizeof checksum);
}

static void forge_entry(ix_entry *entries) {
    uint64_t slot = random_below(PEOPLE);
    ix_entry *entry = &entries[slot];
    entry->checksum = entries[random_below(2) ? slot : 0].checksum;
    entry->seal = ix_seal(slot, entry->id, entry->checksum, random_below(4));
}

static void fuzz(uint32_t rows, uint32_t cols, bool masked) {
    batch people = eyes(rows, cols, PEOPLE, masked);
    irisdex_index *index = index_of(&people);
    OK(irisdex_index_save(index, PATH));
    size_t size, entries = HEADER + (1 + masked) * PEOPLE * index->layout.shape.stride;
    irisdex_index_free(index);
    uint8_t *intact = read_file(PATH, &size), *copy = allocate(size, 1);
    CHECK(memcmp(intact + entries, people.ids, sizeof *people.ids) == 0);

    int accepted[2] = {0};
    for (int round = 0; round < 400; round++) {
        note("%u x %u, masked %d, round %d", rows, cols, masked, round);
        memcpy(copy, intact, size);
        bool header = round % 4;
        for (uint32_t changes = 1 + random_below(3); changes; changes--) {
            header ? forge_header(copy) : forge_entry((ix_entry *)(copy + entries));
        }
        write_file(PATH, copy, size);
        for (int load = 0; load < 2; load++) {
            irisdex_status status = (load ? irisdex_index_load : irisdex_index_map)(PATH, &index);
            CHECK(status == IRISDEX_OK || status == IRISDEX_DAMAGED);
            if (!status) use(index);
            accepted[header] += !status;
            irisdex_index_free(index);
        }
    }
    CHECK(accepted[0] > 20 && accepted[1] > 20); /* or the forgeries no longer fit the format */
    free(intact);
    free(copy);
    free_batch(&people);
}

static void forged_headers_and_entries(void) {
    fuzz(20, 512, true);
    fuzz(20, 512, false);
    fuzz(5, 67, true);
}

int main(void) {
    RUN(forged_headers_and_entries);
    return remove(PATH);
}
