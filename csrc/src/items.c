#include "items.h"

#include <string.h>

uint32_t ix_template_checksum(const ix_kernels *kernel, const ix_shape *shape, ix_rows padded) {
    uint64_t sum = ix_mix(kernel->checksum(padded.codes, shape->stride));
    if (padded.masks) sum = ix_mix(sum + kernel->checksum(padded.masks, shape->stride));
    return (uint32_t)sum;
}

/* The slots being written that share one 64-bit word of each plane. */
typedef struct {
    uint64_t lanes;
    ix_rows templates[64];
    ix_entry entries[64];
} word_of_slots;

static void make_noise(const ix_kernels *kernel, const word_of_slots *word, uint64_t first,
                       uint64_t noise[64][IX_WORDS]) {
    for (int t = 0; t < 64; t++) {
        for (uint64_t w = 0; w < IX_WORDS; w++) {
            noise[t][w] = ix_mix((first + w + 1) << 32 | word->entries[t].checksum);
        }
    }
    kernel->transpose(noise);
}

static void make_planes(const ix_kernels *kernel, const ix_layout *layout,
                        const word_of_slots *word, uint64_t planes[IX_PLANES]) {
    ix_samples codes, masks;
    ix_sample(kernel, layout, word->templates, &codes, &masks);

    /* Masked bits become noise, which votes for no probe and against none. */
    _Alignas(IX_LINE) uint64_t noise[64][IX_WORDS], checks[64][IX_WORDS] = {{0}};
    for (uint32_t p = 0; p < IX_POINTS; p++) {
        if (p % 512 == 0) make_noise(kernel, word, p / 64, noise);
        uint64_t mask = *ix_samples_at(&masks, p), filler = noise[p % 64][p / 64 % IX_WORDS];
        planes[IX_FIRST_CODE_PLANE + p] = (*ix_samples_at(&codes, p) & mask) | (filler & ~mask);
        if (p < IX_MASK_PLANES) planes[p] = ~mask;
    }
    for (int t = 0; t < 64; t++) checks[t][0] = word->entries[t].checksum;
    kernel->transpose(checks);
    for (int c = 0; c < IX_CHECK_PLANES; c++) {
        uint64_t check = checks[c][0];
        for (int p = c; p < IX_FIRST_CHECK_PLANE; p += IX_CHECK_PLANES) check ^= planes[p];
        planes[IX_FIRST_CHECK_PLANE + c] = check;
    }
}

static void merge_planes(const uint64_t planes[IX_PLANES], uint64_t lanes, uint8_t *stored) {
    for (int p = 0; p < IX_PLANES; p++, stored += IX_LINE) {
        uint64_t word;
        memcpy(&word, stored, sizeof word);
        word = (word & ~lanes) | (planes[p] & lanes);
        memcpy(stored, &word, sizeof word);
    }
}

static ix_rows copy_template(const ix_shape *shape, ix_rows source, uint8_t *const *items,
                             size_t row) {
    uint8_t *code = items[IRISDEX_CODES] + row * shape->stride;
    uint8_t *mask = source.masks ? items[IRISDEX_MASKS] + row * shape->stride : NULL;
    ix_pad(shape, source.codes, code);
    if (mask) ix_pad(shape, source.masks, mask);
    return (ix_rows){code, mask};
}

static void wipe_template(const ix_layout *layout, uint8_t *const *items, size_t row) {
    for (int array = 0; array < IRISDEX_PLANES; array++) {
        size_t bytes = layout->item_bytes[array];
        if (items[array]) memset(items[array] + row * bytes, 0, bytes);
    }
}

void ix_write_items(const ix_kernels *kernel, const ix_layout *layout,
                    const irisdex_templates *templates, const uint64_t *ids, const uint64_t *slots,
                    uint8_t *const items[IRISDEX_ARRAYS], bool whole_arrays) {
    const ix_shape *shape = &layout->shape;
    size_t blocks_seen = 0;
    for (size_t i = 0; i < templates->count;) {
        uint64_t first = slots[i];
        blocks_seen += !i || slots[i - 1] / IRISDEX_BLOCK != first / IRISDEX_BLOCK;
        word_of_slots word = {0};
        for (; i < templates->count && slots[i] / 64 == first / 64; i++) {
            size_t row = whole_arrays ? (size_t)slots[i] : i, lane = slots[i] % 64;
            ix_entry *entry = &word.entries[lane];
            unsigned state = IX_VACANT;
            if (ids) {
                ix_rows copy = copy_template(shape, ix_template(templates, shape, i), items, row);
                *entry = (ix_entry){ids[i], ix_template_checksum(kernel, shape, copy), 0};
                state = copy.masks ? IX_MASKED : IX_UNMASKED;
                word.templates[lane] = copy;
            } else {
                wipe_template(layout, items, row);
            }
            entry->seal = ix_seal(slots[i], entry->id, entry->checksum, state);
            memcpy(items[IRISDEX_ENTRIES] + row * sizeof *entry, entry, sizeof *entry);
            word.lanes |= UINT64_C(1) << lane;
        }
        if (!layout->sketched) continue;
        uint64_t planes[IX_PLANES] = {0};
        if (ids) make_planes(kernel, layout, &word, planes);
        size_t block = whole_arrays ? (size_t)(first / IRISDEX_BLOCK) : blocks_seen - 1;
        merge_planes(planes, word.lanes,
                     items[IRISDEX_PLANES] + block * layout->item_bytes[IRISDEX_PLANES] +
                         first / 64 % IX_WORDS * 8);
    }
}

irisdex_status irisdex_item_sizes(uint32_t rows, uint32_t cols, size_t sizes[IRISDEX_ARRAYS]) {
    IX_REQUIRE(sizes);
    ix_layout layout;
    IX_TRY(ix_make_layout(rows, cols, &layout));
    memcpy(sizes, layout.item_bytes, sizeof layout.item_bytes);
    return IRISDEX_OK;
}

irisdex_status irisdex_make_items(const irisdex_templates *templates, const uint64_t *ids,
                                  const uint64_t *slots, void *const items[IRISDEX_ARRAYS]) {
    const ix_kernels *kernel = ix_kernel();
    if (!kernel) return IRISDEX_INVALID;
    IX_REQUIRE(templates && items);
    ix_layout layout;
    IX_TRY(ix_make_layout(templates->rows, templates->cols, &layout));
    if (!templates->count) return IRISDEX_OK;
    IX_REQUIRE(slots && (!ids || templates->codes));
    for (size_t i = 1; i < templates->count; i++) IX_REQUIRE(slots[i - 1] < slots[i]);
    uint8_t *bytes[IRISDEX_ARRAYS];
    for (int array = 0; array < IRISDEX_ARRAYS; array++) {
        bool needed = array == IRISDEX_MASKS ? ids && templates->masks : layout.item_bytes[array] > 0;
        IX_REQUIRE(items[array] || !needed);
        bytes[array] = items[array];
    }
    ix_write_items(kernel, &layout, templates, ids, slots, bytes, false);
    return IRISDEX_OK;
}
