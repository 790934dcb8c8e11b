/* XOR and popcount distances. See loops.h for the vocabulary. */

enum masking { NO_MASKS, ONE_MASK, BOTH_MASKS };

/* One template against HELD others. A lane holds d in its low half and n in its high half,
 * so that one sum over the lanes gives an ix_count. */
INLINE void count_held(enum masking masking, ix_rows one, ix_rows held, size_t stride,
                       size_t bytes, uint64_t *out) {
    vec sums[HELD] = {{0}};
    for (size_t at = 0; at < bytes;) {
        size_t end = bytes - at < TALLY_RUN * VEC_BYTES ? bytes : at + TALLY_RUN * VEC_BYTES;
        vec d[HELD] = {{0}}, n[HELD] = {{0}};
        do {
            vec code = load(one.codes + at);
            vec mask = masking == NO_MASKS ? ~(vec){0} : load(one.masks + at);
            if (masking == ONE_MASK) n[0] = tally(n[0], mask);
            UNROLL for (size_t i = 0; i < HELD; i++) {
                vec other = load(held.codes + i * stride + at);
                if (masking == NO_MASKS) {
                    d[i] = tally(d[i], code ^ other);
                } else if (masking == ONE_MASK) {
                    d[i] = tally(d[i], differing(other, code, mask));
                } else {
                    vec both = mask & load(held.masks + i * stride + at);
                    n[i] = tally(n[i], both);
                    d[i] = tally(d[i], differing(other, code, both));
                }
            }
        } while ((at += VEC_BYTES) < end);
        UNROLL for (size_t i = 0; i < HELD; i++) {
            sums[i] += widen(d[i]) | widen(n[masking == BOTH_MASKS ? i : 0]) << 32;
        }
    }
    totals(sums, out);
}

INLINE void count_eight(enum masking masking, ix_rows one, ix_rows tile, size_t stride,
                        size_t bytes, uint32_t bits, ix_count *out) {
    uint64_t counts[IX_TILE];
    for (size_t i = 0; i < IX_TILE; i += HELD) {
        ix_rows held = {tile.codes + i * stride,
                        masking == BOTH_MASKS ? tile.masks + i * stride : NULL};
        count_held(masking, one, held, stride, bytes, counts + i);
    }
    if (masking == NO_MASKS) {
        UNROLL for (size_t i = 0; i < IX_TILE; i++) counts[i] |= (uint64_t)bits << 32;
    }
    memcpy(out, counts, sizeof counts);
}

INLINE void count_each(enum masking masking, ix_rows each, size_t count, ix_rows tile,
                       size_t stride, uint32_t bits, ix_rows next, ix_count (*out)[IX_TILE]) {
    /* A share of the prefetches before each row hides them behind the arithmetic. */
    size_t wanted = next.codes ? IX_TILE * stride : 0, fetched = 0;
    size_t share = wanted ? wanted / count + 1 : 0;
    for (size_t row = 0; row < count; row++) {
        for (; fetched < wanted && fetched < (row + 1) * share; fetched += IX_LINE) {
            __builtin_prefetch(next.codes + fetched, 0, 2);
            if (masking == BOTH_MASKS) __builtin_prefetch(next.masks + fetched, 0, 2);
        }
        ix_rows one = {each.codes + row * stride,
                       masking == NO_MASKS ? NULL : each.masks + row * stride};
        count_eight(masking, one, tile, stride, stride, bits, out[row]);
    }
}

static void count_tile(ix_rows each, size_t count, ix_rows tile, size_t stride, uint32_t bits,
                       ix_rows next, ix_count (*out)[IX_TILE]) {
    if (tile.masks) {
        count_each(BOTH_MASKS, each, count, tile, stride, bits, next, out);
    } else if (each.masks) {
        count_each(ONE_MASK, each, count, tile, stride, bits, next, out);
    } else {
        count_each(NO_MASKS, each, count, tile, stride, bits, next, out);
    }
}

typedef uint64_t tile_words __attribute__((vector_size(8 * IX_TILE)));
typedef int32_t tile_ints __attribute__((vector_size(4 * IX_TILE)));
typedef float tile_floats __attribute__((vector_size(4 * IX_TILE)));

static unsigned sift(const ix_count (*rows)[IX_TILE], size_t count, ix_bound bound) {
    tile_ints passed = {0};
    for (size_t row = 0; row < count; row++) {
        tile_words words;
        memcpy(&words, rows[row], sizeof words);
        tile_ints overlap = __builtin_convertvector(words >> 32, tile_ints);
        tile_ints lead = overlap - 2 * __builtin_convertvector(words, tile_ints);
        tile_floats n = __builtin_convertvector(overlap, tile_floats);
        tile_floats c = __builtin_convertvector(lead, tile_floats);
        tile_floats size = (tile_floats)((tile_ints)c & INT32_MAX);
        passed |= c * size >= n * (bound.linear + bound.square * n);
    }
    unsigned lanes = 0;
    UNROLL for (unsigned i = 0; i < IX_TILE; i++) lanes |= (unsigned)passed[i] & 1u << i;
    return lanes;
}
