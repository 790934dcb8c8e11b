/* What the cascade does for the few slots that pass a vote. See loops.h for the vocabulary. */

/* Lists the set bits of a line, which are few. Which words hold one is unpredictable, so words
 * wait in a ring and no branch asks. */
INLINE unsigned list_lanes(const uint64_t *line, const uint64_t *selected, ix_survivor *out) {
    uint64_t left[IX_WORDS];
    unsigned ring[2 * IX_WORDS], head = 0, tail = 0;
    UNROLL for (unsigned w = 0; w < IX_WORDS; w++) {
        ring[tail] = w;
        tail += (left[w] = line[w] & selected[w]) != 0;
    }
    for (; head != tail; head++) {
        unsigned w = ring[head % (2 * IX_WORDS)];
        out[head].lane = (uint16_t)(64 * w + (unsigned)__builtin_ctzll(left[w]));
        ring[tail % (2 * IX_WORDS)] = w;
        tail += (left[w] &= left[w] - 1) != 0;
    }
    return head;
}

INLINE uint16_t counter_of(const ix_counter *counter, unsigned lane) {
    uint64_t value = 0;
    UNROLL for (int bit = IX_COUNTER_BITS - 1; bit >= 0; bit--) {
        value = 2 * value + (counter->bits[bit][lane / 64] >> lane % 64 & 1);
    }
    return (uint16_t)value;
}

static size_t list_survivors(const ix_counter *counters, uint32_t windows, const uint64_t *selected,
                             ix_tails tails, ix_survivor *out) {
    ix_survivor *next = out;
    for (uint32_t window = 0; window < windows; window++) {
        const ix_counter *counter = &counters[window];
        for (ix_survivor *end = next + list_lanes(counter->passed, selected, next); next < end;
             next++) {
            const uint8_t *tail = tails.first + (size_t)next->lane * tails.lines * IX_LINE;
            __builtin_prefetch(tail, 0, 2);
            __builtin_prefetch(tail + (tails.lines - 1) * IX_LINE, 0, 2);
            next->counter = counter_of(counter, next->lane), next->window = window;
        }
    }
    return (size_t)(next - out);
}

/* The differing points of a tail at four shifts, in 16 bits each. */
INLINE uint64_t differing_at_four(const uint8_t *tail, ix_rows probe, size_t bytes) {
    vec packed = {0};
    UNROLL for (size_t shift = 0; shift < 4; shift++) {
        vec sum = {0};
        UNROLL for (size_t at = 0; at < bytes; at += VEC_BYTES) {
            size_t own = shift * bytes + at;
            sum = tally(
                sum, differing(load(probe.codes + own), load(tail + at), load(probe.masks + own)));
        }
        packed |= widen(sum) << 16 * shift;
    }
    return lane_sum(packed);
}

INLINE bool passes_tail(const uint8_t *tail, size_t bytes, const ix_tail_test *test,
                        unsigned counter) {
    uint64_t hides;
    memcpy(&hides, tail + bytes - sizeof hides, sizeof hides);
    float hidden = (float)__builtin_popcountll(hides & test->mask_points);
    float first = test->cuts[0] - test->per_hidden[0] * hidden;
    float second = test->cuts[1] - test->per_hidden[1] * hidden;
    int32_t needed = (int32_t)(IX_MIN(first, second) - test->per_vote * (float)counter);
    needed = IX_MIN(IX_MAX(needed, -0x1000), 0x1000);

    /* A shift passes if its 16 bits of 0x8000 + points - 2 differing - needed keep the top one. */
    const uint64_t EACH = UINT64_C(0x0001000100010001);
    uint64_t passed = 0;
    for (uint32_t shift = 0; shift < test->shifts; shift += 4) {
        ix_rows probe = {test->probe.codes + shift * bytes, test->probe.masks + shift * bytes};
        uint64_t points, within = UINT64_MAX >> 16 * (4 - IX_MIN(test->shifts - shift, 4));
        memcpy(&points, test->points + shift, sizeof points);
        uint64_t margins = (uint64_t)(0x8000 - needed) * EACH + points;
        passed |= (margins - 2 * differing_at_four(tail, probe, bytes)) & within;
    }
    return (passed & 0x8000 * EACH) != 0;
}

INLINE size_t test_each(const uint8_t *tails, size_t bytes, const ix_tail_test *tests,
                        ix_survivor *survivors, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        ix_survivor one = survivors[i];
        if (passes_tail(tails + one.lane * bytes, bytes, &tests[one.window], one.counter)) {
            survivors[kept++] = one;
        }
    }
    return kept;
}

static size_t test_tails(ix_tails tails, const ix_tail_test *tests, ix_survivor *survivors,
                         size_t count) {
    if (tails.lines == 1) return test_each(tails.first, IX_LINE, tests, survivors, count);
    return test_each(tails.first, 2 * IX_LINE, tests, survivors, count);
}
