/* Enrols generated iris codes, identifies a noisy, rotated capture of one, and turns away a
 * stranger. Exits with 0 only if both answers are right.
 *
 *     cc identify.c $(irisdex config --cflags --libs) -o identify && ./identify
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <irisdex.h>

enum { ROWS = 20, COLS = 512, BYTES = ROWS * COLS / 8, PEOPLE = 10000, VISITOR = 4321, TURN = 5 };

/* ---- A stand-in for your encoder ---- */

static uint32_t random_below(uint32_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33) % limit;
}

static int get_bit(const uint8_t *bits, int row, int col) {
    return bits[(row * COLS + col) / 8] >> (7 - col % 8) & 1;
}

static void set_bit(uint8_t *bits, int row, int col, int value) {
    bits[(row * COLS + col) / 8] |= (uint8_t)(value << (7 - col % 8));
}

/* Each row is runs of equal bits, as a filter's sign is. An eyelid hides some outer rows. */
static void make_eye(uint8_t *code, uint8_t *mask) {
    int lid = (int)random_below(COLS - 100);
    for (int row = 0; row < ROWS; row++) {
        int bit = (int)random_below(2), run = (int)random_below(16);
        for (int col = 0; col < COLS; col++) {
            if (run-- == 0) {
                bit = !bit;
                run = 4 + (int)random_below(24);
            }
            set_bit(code, row, col, bit);
            set_bit(mask, row, col, row < ROWS / 2 || col < lid || col >= lid + 100);
        }
    }
}

/* The same eye turned by TURN columns, with a sixth of its bits wrong, in short stretches. */
static void capture_again(const uint8_t *code, const uint8_t *mask, uint8_t *new_code,
                          uint8_t *new_mask) {
    for (int row = 0; row < ROWS; row++) {
        int wrong = 0;
        for (int col = 0; col < COLS; col++) {
            if (col % 8 == 0) wrong = random_below(6) == 0;
            set_bit(new_code, row, (col + TURN) % COLS, get_bit(code, row, col) ^ wrong);
            set_bit(new_mask, row, (col + TURN) % COLS, get_bit(mask, row, col));
        }
    }
}

/* ---- The search ---- */

static void check(irisdex_status status) {
    if (status != IRISDEX_OK) {
        fprintf(stderr, "%s: %s\n", irisdex_status_message(status), irisdex_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    static uint8_t codes[PEOPLE][BYTES], masks[PEOPLE][BYTES];
    static uint64_t ids[PEOPLE];
    for (int i = 0; i < PEOPLE; i++) {
        make_eye(codes[i], masks[i]);
        ids[i] = (uint64_t)i;
    }

    irisdex_index *index;
    irisdex_templates people = {ROWS, COLS, PEOPLE, (uint8_t *)codes, (uint8_t *)masks};
    check(irisdex_index_create(ROWS, COLS, &index));
    check(irisdex_index_add(index, ids, &people, NULL));
    printf("irisdex %s (%s kernel) enrolled %d people\n", irisdex_version(), irisdex_kernel(),
           PEOPLE);

    static uint8_t probe_codes[2][BYTES], probe_masks[2][BYTES];
    capture_again(codes[VISITOR], masks[VISITOR], probe_codes[0], probe_masks[0]);
    make_eye(probe_codes[1], probe_masks[1]);

    irisdex_results *results;
    irisdex_templates probes = {ROWS, COLS, 2, (uint8_t *)probe_codes, (uint8_t *)probe_masks};
    irisdex_options options = IRISDEX_OPTIONS_INIT;
    check(irisdex_index_search(index, &probes, &options, &results));

    /* A degenerate probe fails here, so it is never taken for a stranger. */
    const irisdex_match *matches[2];
    size_t counts[2];
    for (size_t probe = 0; probe < 2; probe++) {
        check(irisdex_results_matches(results, probe, &matches[probe], &counts[probe]));
        if (counts[probe] == 0)
            printf("probe %zu: no match at or below %.3f\n", probe,
                   irisdex_results_threshold(results));
        for (size_t i = 0; i < counts[probe]; i++) {
            const irisdex_match *match = &matches[probe][i];
            printf("probe %zu: person %" PRIu64 ", score %.3f, shift %" PRId32 "\n", probe,
                   match->id, match->comparison.score, match->comparison.shift);
        }
    }
    int identified =
        counts[0] == 1 && matches[0]->id == VISITOR && matches[0]->comparison.shift == -TURN;
    int turned_away = counts[1] == 0;

    irisdex_results_free(results);
    irisdex_index_free(index);
    return identified && turned_away ? EXIT_SUCCESS : EXIT_FAILURE;
}
