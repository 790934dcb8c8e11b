#include "evidence/sheet.h"

#include <string.h>

enum { ROW_WORDS = IX_SHEET_COLUMNS / 64 };

static uint64_t word_at(const uint8_t *row, uint32_t word) {
    uint64_t bytes;
    memcpy(&bytes, row + 8 * word, sizeof bytes);
    return __builtin_bswap64(bytes);
}

/* The 64 columns from `first` on, of a row of `words` words. */
static inline uint64_t columns_from(const uint8_t *row, uint32_t words, uint32_t first) {
    uint32_t word = first / 64, bit = first % 64;
    return word_at(row, word % words) << bit | word_at(row, (word + 1) % words) >> 1 >> (63 - bit);
}

/* The 32 even columns of a word, side by side. */
static inline uint64_t even_columns(uint64_t x) {
    x = x >> 1 & UINT64_C(0x5555555555555555);
    x = (x | x >> 1) & UINT64_C(0x3333333333333333);
    x = (x | x >> 2) & UINT64_C(0x0F0F0F0F0F0F0F0F);
    x = (x | x >> 4) & UINT64_C(0x00FF00FF00FF00FF);
    x = (x | x >> 8) & UINT64_C(0x0000FFFF0000FFFF);
    return (x | x >> 16) & UINT64_C(0x00000000FFFFFFFF);
}

static inline uint64_t sheet_word(const uint8_t *row, uint32_t cols, uint32_t first,
                                  uint32_t word) {
    if (cols == IX_SHEET_COLUMNS) return columns_from(row, ROW_WORDS, first + 64 * word);
    uint64_t early = columns_from(row, 2 * ROW_WORDS, first + 128 * word);
    uint64_t late = columns_from(row, 2 * ROW_WORDS, first + 128 * word + 64);
    return even_columns(early) << 32 | even_columns(late);
}

static void lay_out(const uint8_t *bits, uint32_t cols, uint32_t depths, uint32_t first,
                    uint64_t words[][IX_WORDS], uint64_t next_words[][IX_WORDS]) {
    memset(words[0], 0, IX_LINE);
    memset(words[depths + 1], 0, IX_LINE);
    for (uint32_t row = 0; row < 2 * depths; row++) {
        uint32_t line = 1 + row / 2, start = row % 2 * ROW_WORDS;
        for (uint32_t word = 0; word < ROW_WORDS; word++) {
            uint64_t value = sheet_word(bits + row * cols / 8, cols, first, word);
            words[line][start + word] = value;
            next_words[line][start + (word + ROW_WORDS - 1) % ROW_WORDS] = value;
        }
    }
}

void ix_make_sheet(ix_rows template, uint32_t cols, uint32_t depths, int32_t shift, ix_sheet *out) {
    uint32_t first = -(uint32_t)shift % cols; /* the column that the roll brings to the front */
    lay_out(template.codes, cols, depths, first, out->codes, out->next_codes);
    lay_out(template.masks, cols, depths, first, out->masks, out->next_masks);
}
