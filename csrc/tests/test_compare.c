/* Every kernel against the bit-by-bit definition of the score. */
#include "support.h"

static void check_compare(const batch *probes, const batch *references, irisdex_options options) {
    size_t count = references->templates.count, pairs = probes->templates.count * count;
    irisdex_comparison *expected = allocate(pairs, sizeof *expected);
    for (size_t pair = 0; pair < pairs; pair++)
        expected[pair] = naive_compare(probes, pair / count, references, pair % count, &options);
    for (size_t kernel = 0; next_kernel(&kernel);) {
        irisdex_comparison *found = allocate(pairs, sizeof *found);
        OK(irisdex_compare(&probes->templates, &references->templates, &options, found));
        for (size_t pair = 0; pair < pairs; pair++)
            CHECK(same_comparison(found[pair], expected[pair]));
        free(found);
    }
    free(expected);
}

static void check_shape(uint32_t rows, uint32_t cols, size_t count, int32_t max_shift) {
    for (unsigned masks = 0; masks < 4; masks++) {
        irisdex_options options = IRISDEX_OPTIONS_INIT;
        options.max_shift = max_shift;
        options.plain = random_below(2);
        note("%u x %u, %zu references, max_shift %d, masks %u, plain %u", rows, cols, count,
             max_shift, masks, options.plain);
        batch probes = noise(rows, cols, 2, masks & 1),
              references = noise(rows, cols, count, masks & 2);
        recapture(&probes, 1, &references, count - 1, max_shift, 10);
        check_compare(&probes, &references, options);
        free_batch(&probes);
        free_batch(&references);
    }
}

static void shapes_of_real_encoders(void) {
    static const uint32_t shapes[][2] = {{20, 512}, {20, 480}, {64, 256}, {64, 200}, {8, 256}};
    for (size_t i = 0; i < LENGTH(shapes); i++)
        check_shape(shapes[i][0], shapes[i][1], 5, IRISDEX_DEFAULT);
}

static void shapes_around_word_and_register_sizes(void) {
    static const uint32_t widths[] = {1, 2, 7, 8, 9, 63, 64, 65, 127, 255, 257, 511, 513, 1025};
    for (size_t i = 0; i < LENGTH(widths); i++) {
        check_shape(1, widths[i], 9, IRISDEX_DEFAULT);
        check_shape(3, widths[i], 3, 0);
        check_shape(widths[i], 3, 3, 1);
    }
}

static void random_shapes_counts_and_shifts(void) {
    for (int round = 0; round < 40; round++) {
        uint32_t cols = 1 + random_below(150);
        check_shape(1 + random_below(9), cols, 1 + random_below(35),
                    (int32_t)random_below(cols / 2 + 1));
    }
}

/* Kernels count in narrow lanes, which overflow soonest where every bit differs. */
static void largest_template_with_every_bit_different(void) {
    for (int masked = 0; masked < 2; masked++) {
        batch zeros = blank(256, IRISDEX_MAX_BITS / 256, 1, masked);
        batch ones = blank(256, IRISDEX_MAX_BITS / 256, 1, masked);
        memset(ones.codes, 0xff, ones.bytes);
        if (masked) {
            memset(zeros.masks, 0xff, zeros.bytes);
            memset(ones.masks, 0xff, ones.bytes);
        }
        irisdex_options options = IRISDEX_OPTIONS_INIT;
        options.max_shift = 1;
        check_compare(&zeros, &ones, options);
        free_batch(&zeros);
        free_batch(&ones);
    }
}

static void empty_masks_and_tied_shifts(void) {
    batch stripes = blank(4, 64, 3, true);
    memset(stripes.codes, 0xaa, stripes.bytes);
    memset(stripes.codes + stripes.bytes, 0x55, stripes.bytes);
    memset(stripes.masks, 0xff, 2 * stripes.bytes);
    check_compare(&stripes, &stripes, (irisdex_options)IRISDEX_OPTIONS_INIT);

    irisdex_comparison found[9];
    OK(irisdex_compare(&stripes.templates, &stripes.templates, NULL, found));
    CHECK(same_comparison(found[0], (irisdex_comparison){0, 0, 0, 256, 0}));
    CHECK(same_comparison(found[1], (irisdex_comparison){0, -1, 0, 256, 0}));
    CHECK(same_comparison(found[2], (irisdex_comparison){0.5, 0, 0, 0, 0}));
    free_batch(&stripes);
}

static void many_references_on_several_threads(void) {
    batch probes = noise(2, 37, 7, true), references = noise(2, 37, 3001, true);
    irisdex_options options = IRISDEX_OPTIONS_INIT;
    options.threads = 3;
    check_compare(&probes, &references, options);
    free_batch(&probes);
    free_batch(&references);
}

/* A kernel that silently failed to start would leave the tests above with nothing to test. */
static void the_fastest_kernel_of_this_cpu_runs(void) {
    const char *expected = "portable";
#if defined(__aarch64__)
    expected = "neon";
#elif defined(__x86_64__) && defined(__linux__)
    if (__builtin_cpu_supports("avx2"))
        expected = __builtin_cpu_supports("avx512vpopcntdq") ? "avx512" : "avx2";
#else
    expected = irisdex_kernel();
#endif
    OK(irisdex_use_kernel("portable"));
    CHECK(strcmp(irisdex_kernel(), "portable") == 0);
    FAILS(IRISDEX_INVALID, irisdex_use_kernel("abacus"));
    CHECK(strcmp(irisdex_kernel(), "portable") == 0);
    OK(irisdex_use_kernel(NULL));
    CHECK(strcmp(irisdex_kernel(), expected) == 0);
}

int main(void) {
    RUN(the_fastest_kernel_of_this_cpu_runs);
    RUN(shapes_of_real_encoders);
    RUN(shapes_around_word_and_register_sizes);
    RUN(random_shapes_counts_and_shifts);
    RUN(largest_template_with_every_bit_different);
    RUN(empty_masks_and_tied_shifts);
    RUN(many_references_on_several_threads);
    return 0;
}
