/* A code against itself further on. See loops.h for the vocabulary. */

/* The bit string that starts `bits` (0 to 7) into `from`. */
INLINE vec load_late(const uint8_t *from, unsigned bits) {
    if (!bits) return load(from);
    vec early = broadcast(UINT64_C(0x0101010101010101) * (uint8_t)(0xFF << bits));
    return (load(from) << bits & early) | (load(from + 1) >> (8 - bits) & ~early);
}

INLINE ix_count count_late(ix_rows one, ix_rows other, unsigned bits, size_t bytes) {
    vec sums = {0};
    for (size_t at = 0; at < bytes;) {
        size_t end = bytes - at < TALLY_RUN * VEC_BYTES ? bytes : at + TALLY_RUN * VEC_BYTES;
        vec d = {0}, n = {0};
        do {
            vec both = load(one.masks + at) & load_late(other.masks + at, bits);
            n = tally(n, both);
            d = tally(d, differing(load(one.codes + at), load_late(other.codes + at, bits), both));
        } while ((at += VEC_BYTES) < end);
        sums += widen(d) | widen(n) << 32;
    }
    uint64_t sum = lane_sum(sums);
    return (ix_count){(uint32_t)sum, (uint32_t)(sum >> 32)};
}

static ix_count count_lagged(ix_rows one, ix_rows other, uint32_t lag, uint32_t bits) {
    size_t bytes = IX_CEIL_DIV(bits - lag, 8);
    other = (ix_rows){other.codes + lag / 8, other.masks + lag / 8};
    return lag % 8 ? count_late(one, other, lag % 8, bytes) : count_late(one, other, 0, bytes);
}
