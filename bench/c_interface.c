/* The C side of c_interface.py. Enrols the templates in the file argv[1], then times a search of
 * those in argv[2] for each line "METHOD BATCH" that it reads. A file holds codes, then masks. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <irisdex.h>

enum { ROWS = 20, COLS = 512, BYTES = ROWS * COLS / 8 };

static void check(irisdex_status status) {
    if (status != IRISDEX_OK) {
        fprintf(stderr, "%s\n", irisdex_last_error());
        exit(EXIT_FAILURE);
    }
}

static irisdex_templates read_templates(const char *path) {
    FILE *file = fopen(path, "rb");
    size_t size = file && fseek(file, 0, SEEK_END) == 0 ? (size_t)ftell(file) : 0;
    uint8_t *bytes = malloc(size);
    if (!size || !bytes || fseek(file, 0, SEEK_SET) || fread(bytes, 1, size, file) != size) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    fclose(file);
    return (irisdex_templates){ROWS, COLS, size / 2 / BYTES, bytes, bytes + size / 2};
}

static irisdex_index *enrol(const char *path) {
    irisdex_templates people = read_templates(path);
    irisdex_index *index;
    check(irisdex_index_create(ROWS, COLS, &index));
    for (uint64_t id = 0; id < people.count; id++) {
        irisdex_templates one = {ROWS, COLS, 1, people.codes + id * BYTES,
                                 people.masks + id * BYTES};
        check(irisdex_index_add(index, &id, &one, NULL));
    }
    free((void *)people.codes);
    return index;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    if (argc != 3) return EXIT_FAILURE;
    irisdex_index *index = enrol(argv[1]);
    irisdex_templates probes = read_templates(argv[2]);
    irisdex_options options = IRISDEX_OPTIONS_INIT;
    options.threads = 1;

    for (size_t batch; scanf("%" SCNu32 " %zu", &options.method, &batch) == 2; fflush(stdout)) {
        uint64_t sum_of_ids = 0;
        double start = now();
        for (size_t i = 0, count; i + batch <= probes.count; i += batch) {
            irisdex_templates some = {ROWS, COLS, batch, probes.codes + i * BYTES,
                                      probes.masks + i * BYTES};
            irisdex_results *results;
            check(irisdex_index_search(index, &some, &options, &results));
            for (const irisdex_match *match = irisdex_results_all(results, &count); count--;
                 match++)
                sum_of_ids += match->id;
            irisdex_results_free(results);
        }
        printf("%.9f %" PRIu64 "\n", now() - start, sum_of_ids);
    }
    irisdex_index_free(index);
    return EXIT_SUCCESS;
}
