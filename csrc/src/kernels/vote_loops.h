/* Bit-sliced counting: each bit of a vector is another template's. See loops.h for the
 * vocabulary. */

/* A full adder: leaves the sum in `digit` and returns the carry. */
INLINE vec add_two(vec *digit, vec a, vec b) {
    vec carry = majority(a, b, *digit);
    *digit = parity(*digit, a, b);
    return carry;
}

INLINE void ripple(vec *counter, int from, vec carry) {
    UNROLL for (int bit = from; bit < IX_COUNTER_BITS; bit++) {
        vec next = counter[bit] & carry;
        counter[bit] ^= carry;
        carry = next;
    }
}

/* Adds eight planes to the counter's low three digits and returns the carry. A tree, not a
 * chain, so that each digit is touched once and the adders' latency is hidden. */
INLINE vec add_eight(vec *counter, const uint64_t *block, const uint16_t *at) {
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
    size_t step; /* bytes for each 32 planes added, so that loading keeps pace with adding */
} prefetcher;

INLINE void add_planes(vec *counter, const uint64_t *block, const uint16_t *at, size_t count,
                       prefetcher *ahead) {
    for (; count >= 32; count -= 32, at += 32) {
        const uint8_t *stop = IX_MIN(ahead->at + ahead->step, ahead->end);
        for (; ahead->at < stop; ahead->at += IX_LINE) __builtin_prefetch(ahead->at, 0, 3);
        vec eights = add_eight(counter, block, at);
        vec first = add_two(&counter[3], eights, add_eight(counter, block, at + 8));
        eights = add_eight(counter, block, at + 16);
        vec second = add_two(&counter[3], eights, add_eight(counter, block, at + 24));
        ripple(counter, 5, add_two(&counter[4], first, second));
    }
    for (; count; count -= 8, at += 8) ripple(counter, 3, add_eight(counter, block, at));
}

static void vote(const uint8_t *block, const ix_vote *votes, size_t count, const uint16_t *starts,
                 ix_ahead ahead, ix_counter *counters) {
    unsigned steps = 0;
    for (size_t i = 0; i < count; i++) steps += votes[i].zeros / 32u + votes[i].ones / 32u;
    steps = IX_MAX(steps, 1) * (IX_WORDS / VEC_WORDS);
    prefetcher prefetch = {ahead.at, ahead.at + ahead.lines * IX_LINE,
                           IX_CEIL_DIV((unsigned)ahead.lines, steps) * IX_LINE};
    for (size_t i = 0; i < count; i++) {
        ix_vote one = votes[i];
        for (size_t word = 0; word < IX_WORDS; word += VEC_WORDS) {
            const uint64_t *words = (const uint64_t *)(const void *)block + word;
            vec counter[IX_COUNTER_BITS];
            /* Adding to the complement subtracts. */
            UNROLL for (int bit = 0; bit < IX_COUNTER_BITS; bit++) {
                counter[bit] = starts ? broadcast((uint64_t)(starts[i] >> bit & 1) - 1)
                                      : ~load(&counters[i].bits[bit][word]);
            }
            add_planes(counter, words, one.offsets, one.zeros, &prefetch);
            UNROLL for (int bit = 0; bit < IX_COUNTER_BITS; bit++) counter[bit] = ~counter[bit];
            add_planes(counter, words, one.offsets + one.zeros, one.ones, &prefetch);
            UNROLL for (int bit = 0; bit < IX_COUNTER_BITS; bit++) {
                store(&counters[i].bits[bit][word], counter[bit]);
            }
        }
    }
}
