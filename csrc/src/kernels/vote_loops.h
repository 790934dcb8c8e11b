/* Bit-sliced counting: each bit of a vector is another template's. See loops.h for the
 * vocabulary. */

#define COUNTER_BITS 10

/* A full adder: leaves the sum in `digit` and returns the carry. */
INLINE vec add_two(vec *digit, vec a, vec b) {
    vec carry = majority(a, b, *digit);
    *digit = parity(*digit, a, b);
    return carry;
}

INLINE void ripple(vec *counter, int from, vec carry) {
    UNROLL for (int bit = from; bit < COUNTER_BITS; bit++) {
        vec next = counter[bit] & carry;
        counter[bit] ^= carry;
        carry = next;
    }
}

/* Adds eight planes to the counter's low three digits and returns the carry. A tree, not a
 * chain, so that each digit is touched once and the adders' latency is hidden. */
INLINE vec add_eight(vec *counter, const uint8_t *block, const uint16_t *at) {
    vec a = load(block + at[0]), b = load(block + at[3]);
    vec twos = add_two(&a, load(block + at[1]), load(block + at[2]));
    vec second = add_two(&b, load(block + at[4]), load(block + at[5]));
    vec third = add_two(&a, load(block + at[6]), load(block + at[7]));
    vec fours = add_two(&twos, second, third);
    vec more = add_two(&counter[1], twos, add_two(&counter[0], a, b));
    return add_two(&counter[2], fours, more);
}

typedef struct {
    const uint8_t *at, *end;
} prefetcher;

INLINE void add_planes(vec *counter, const uint8_t *block, const uint16_t *at, size_t count,
                       prefetcher *ahead) {
    enum { LINES = 12 * VEC_BYTES / IX_LINE };
    for (; count >= 32; count -= 32, at += 32) {
        if (ahead->at < ahead->end) {
            UNROLL for (int i = 0; i < LINES; i++) __builtin_prefetch(ahead->at + i * IX_LINE, 0, 2);
            ahead->at += LINES * IX_LINE;
        }
        vec eights = add_eight(counter, block, at);
        vec first = add_two(&counter[3], eights, add_eight(counter, block, at + 8));
        eights = add_eight(counter, block, at + 16);
        vec second = add_two(&counter[3], eights, add_eight(counter, block, at + 24));
        ripple(counter, 5, add_two(&counter[4], first, second));
    }
    for (; count; count -= 8, at += 8) ripple(counter, 3, add_eight(counter, block, at));
}

static void vote(const uint8_t *block, const ix_vote *votes, size_t count, const uint8_t *next,
                 size_t ahead, uint64_t (*passed)[IX_WORDS]) {
    prefetcher prefetch = {next, next + ahead * IX_LINE};
    for (size_t i = 0; i < count; i++) {
        ix_vote one = votes[i];
        /* Complementing the counter half way turns the ones counted so far into zeros counted.
         * It starts where its top bit will end up set exactly when the cut is reached. */
        unsigned start = (1u << (COUNTER_BITS - 1)) - 1 + one.cut - one.zeros;
        for (size_t word = 0; word < IX_WORDS; word += VEC_WORDS) {
            vec counter[COUNTER_BITS];
            UNROLL for (int bit = 0; bit < COUNTER_BITS; bit++) {
                counter[bit] = broadcast(0 - (uint64_t)(start >> bit & 1));
            }
            add_planes(counter, block + 8 * word, one.offsets, one.zeros, &prefetch);
            UNROLL for (int bit = 0; bit < COUNTER_BITS; bit++) counter[bit] = ~counter[bit];
            add_planes(counter, block + 8 * word, one.offsets + one.zeros, one.ones, &prefetch);
            store(&passed[i][word], counter[COUNTER_BITS - 1]);
        }
    }
}
