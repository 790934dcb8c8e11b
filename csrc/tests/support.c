#include "support.h"

#include <math.h>
#include <stdarg.h>

static char current_case[256];
static uint64_t random_state;

void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: failed: %s\n  case: %s\n  kernel: %s\n  last error: %s\n", file, line,
            condition, current_case, irisdex_kernel(), irisdex_last_error());
    abort();
}

void begin(const char *test) {
    printf("%s\n", test);
    fflush(stdout);
    note("%s", test);
    random_state = 1; /* so that no test depends on those before it */
}

void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_case, sizeof current_case, format, arguments);
    va_end(arguments);
}

bool next_kernel(size_t *position) {
    static const char *const names[] = {"portable", "avx2", "avx512", "neon"};
    while (*position < LENGTH(names))
        if (irisdex_use_kernel(names[(*position)++]) == IRISDEX_OK) return true;
    OK(irisdex_use_kernel(NULL));
    return false;
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    CHECK(memory);
    return memory;
}

uint32_t random_below(uint32_t limit) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((random_state >> 32) * limit >> 32);
}

uint8_t *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    CHECK(file && fseek(file, 0, SEEK_END) == 0);
    *size = (size_t)ftell(file);
    rewind(file);
    uint8_t *bytes = allocate(*size, 1);
    CHECK(fread(bytes, 1, *size, file) == *size && fclose(file) == 0);
    return bytes;
}

void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

int get_bit(const uint8_t *bits, size_t position) {
    return bits[position / 8] >> (7 - position % 8) & 1;
}

void put_bit(uint8_t *bits, size_t position, int value) {
    int bit = 0x80 >> position % 8;
    bits[position / 8] = (uint8_t)(value ? bits[position / 8] | bit : bits[position / 8] & ~bit);
}

batch blank(uint32_t rows, uint32_t cols, size_t count, bool masked) {
    batch made = {.bytes = ((size_t)rows * cols + 7) / 8};
    made.codes = allocate(count, made.bytes);
    made.masks = masked ? allocate(count, made.bytes) : NULL;
    made.ids = allocate(count, sizeof *made.ids);
    made.templates = (irisdex_templates){rows, cols, count, made.codes, made.masks};
    for (size_t i = 0; i < count; i++) made.ids[i] = 1000 + i;
    return made;
}

batch noise(uint32_t rows, uint32_t cols, size_t count, bool masked) {
    batch made = blank(rows, cols, count, masked);
    for (size_t i = 0; i < count * made.bytes; i++) {
        made.codes[i] = (uint8_t)random_below(256);
        if (masked) made.masks[i] = (uint8_t)(random_below(256) | random_below(256));
    }
    return made;
}

/* Sets bits first..end - 1, whole bytes at once, since tests make many thousands of eyes. */
static void set_bits(uint8_t *bits, size_t first, size_t end) {
    for (size_t byte = first / 8; byte * 8 < end; byte++) {
        int from = byte * 8 < first ? 0xff >> first % 8 : 0xff;
        int past = byte * 8 + 8 > end ? 0xff >> end % 8 : 0;
        bits[byte] |= (uint8_t)(from & ~past);
    }
}

batch eyes(uint32_t rows, uint32_t cols, size_t count, bool masked) {
    batch made = blank(rows, cols, count, masked);
    for (size_t i = 0; i < count; i++) {
        uint32_t lid = random_below(cols - cols / 4), lid_end = lid + random_below(cols / 4 + 1);
        for (size_t row = 0; row < rows; row++) {
            size_t start = i * made.bytes * 8 + row * cols;
            for (uint32_t col = 0, bit = random_below(2); col < cols; bit = !bit) {
                uint32_t end = col + 1 + (col ? cols / 128 : 0) + random_below(3 + cols / 24);
                if (bit) set_bits(made.codes, start + col, start + (end < cols ? end : cols));
                col = end;
            }
            if (masked) {
                set_bits(made.masks, start, start + (row < rows / 2 ? cols : lid));
                set_bits(made.masks, start + lid_end, start + cols);
            }
        }
    }
    return made;
}

static size_t rolled(size_t col, int shift, size_t cols) {
    return (size_t)((int)col + shift % (int)cols + (int)cols) % cols;
}

static int usable(const batch *from, size_t position) {
    return !from->masks || get_bit(from->masks, position);
}

void recapture(batch *to, size_t i, const batch *from, size_t j, int shift, uint32_t percent) {
    size_t rows = from->templates.rows, cols = from->templates.cols;
    int wrong = 0;
    for (size_t row = 0; row < rows; row++)
        for (size_t col = 0; col < cols; col++) {
            size_t target = i * to->bytes * 8 + row * cols + col;
            size_t source = j * from->bytes * 8 + row * cols + rolled(col, shift, cols);
            if (col % (1 + cols / 64) == 0) wrong = random_below(100) < percent;
            put_bit(to->codes, target, get_bit(from->codes, source) ^ wrong);
            if (to->masks) put_bit(to->masks, target, usable(from, source));
        }
}

irisdex_templates slice(const batch *from, size_t first, size_t count) {
    return (irisdex_templates){from->templates.rows, from->templates.cols, count,
                               from->codes + first * from->bytes,
                               from->masks ? from->masks + first * from->bytes : NULL};
}

void free_batch(batch *templates) {
    free(templates->codes);
    free(templates->masks);
    free(templates->ids);
}

irisdex_index *index_of(const batch *people) {
    irisdex_index *index;
    OK(irisdex_index_create(people->templates.rows, people->templates.cols, &index));
    OK(irisdex_index_add(index, people->ids, &people->templates, NULL));
    return index;
}

/* One byte a bit: 0 or 1 if it is usable, else 2. */
static uint8_t *unpack(const batch *from, size_t i) {
    size_t bits = (size_t)from->templates.rows * from->templates.cols, start = i * from->bytes * 8;
    uint8_t *values = allocate(bits, 1);
    for (size_t bit = 0; bit < bits; bit++)
        values[bit] = usable(from, start + bit) ? (uint8_t)get_bit(from->codes, start + bit) : 2;
    return values;
}

irisdex_comparison naive_compare(const batch *probes, size_t i, const batch *references, size_t j,
                                 const irisdex_options *options) {
    size_t rows = probes->templates.rows, cols = probes->templates.cols;
    int max_shift = options->max_shift < 0 ? (int)(cols + 31) / 32 : options->max_shift;
    uint8_t *probe = unpack(probes, i), *reference = unpack(references, j);
    irisdex_comparison best = {.score = INFINITY};
    for (int step = 0; step <= 2 * max_shift; step++) {
        int shift = step % 2 ? -(step + 1) / 2 : step / 2; /* 0, -1, 1, -2: the order of ties */
        uint32_t d = 0, n = 0;
        for (size_t col = 0; col < cols; col++) {
            size_t other = rolled(col, shift, cols);
            for (size_t row = 0; row < rows; row++) {
                int a = probe[row * cols + col], b = reference[row * cols + other];
                n += (a | b) < 2;
                d += (a ^ b) == 1;
            }
        }
        double score = n ? (double)d / n : 0.5;
        if (n && n < rows * cols && !options->plain)
            score = 0.5 - (0.5 - score) * sqrt(n / (double)(rows * cols));
        if (score < best.score) best = (irisdex_comparison){score, shift, d, n, 0};
    }
    free(probe);
    free(reference);
    return best;
}

bool same_comparison(irisdex_comparison a, irisdex_comparison b) {
    return a.score == b.score && a.shift == b.shift && a.differing == b.differing &&
           a.overlap == b.overlap;
}

static bool same_matches(const irisdex_match *these, const irisdex_match *those, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (these[i].id != those[i].id || these[i].slot != those[i].slot ||
            these[i].probe != those[i].probe ||
            these[i].comparison.strength != those[i].comparison.strength ||
            !same_comparison(these[i].comparison, those[i].comparison))
            return false;
    return true;
}

bool same_results(const irisdex_results *a, const irisdex_results *b) {
    if (irisdex_results_threshold(a) != irisdex_results_threshold(b)) return false;
    size_t count, other;
    const irisdex_match *these = irisdex_results_all(a, &count);
    const irisdex_match *those = irisdex_results_all(b, &other);
    if (count != other || !same_matches(these, those, count)) return false;
    these = irisdex_results_all_possible(a, &count);
    those = irisdex_results_all_possible(b, &other);
    return count == other && same_matches(these, those, count);
}

irisdex_results *search(const irisdex_index *index, const batch *probes,
                        const irisdex_options *options) {
    irisdex_results *results;
    OK(irisdex_index_search(index, &probes->templates, options, &results));
    return results;
}

void check_holds(const irisdex_index *index, uint64_t slot, const batch *people, size_t i) {
    batch held = blank(people->templates.rows, people->templates.cols, 1, true);
    OK(irisdex_index_fetch(index, &slot, 1, held.ids, held.codes, held.masks));
    CHECK(held.ids[0] == people->ids[i]);
    size_t bits = (size_t)people->templates.rows * people->templates.cols,
           start = i * held.bytes * 8;
    for (size_t bit = 0; bit < bits; bit++) {
        CHECK(get_bit(held.codes, bit) == get_bit(people->codes, start + bit));
        CHECK(get_bit(held.masks, bit) == usable(people, start + bit));
    }
    free_batch(&held);
}

void check_same_answers(const irisdex_index *a, const irisdex_index *b, const batch *probes) {
    CHECK(irisdex_index_size(a) == irisdex_index_size(b));
    irisdex_options options = IRISDEX_OPTIONS_INIT;
    for (options.method = IRISDEX_EXACT; options.method <= IRISDEX_CASCADE; options.method++) {
        irisdex_results *these = search(a, probes, &options), *those = search(b, probes, &options);
        CHECK(same_results(these, those));
        irisdex_results_free(these);
        irisdex_results_free(those);
    }
}
