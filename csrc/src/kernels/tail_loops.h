/* What the cascade does for the few slots that pass a vote. See loops.h for the vocabulary. */

enum { WINDOWS_AT_ONCE = 16 };

INLINE uint16_t counter_of(const ix_counter *counter, unsigned lane) {
    uint64_t value = 0;
    UNROLL for (int bit = IX_COUNTER_BITS - 1; bit >= 0; bit--) {
        value = 2 * value + (counter->bits[bit][lane / 64] >> lane % 64 & 1);
    }
    return (uint16_t)value;
}

/* Few slots pass, and no branch could guess which words hold one. So the words that do wait in a
 * queue, and go back into it for as long as they hold another. */
INLINE ix_survivor *list_some(const ix_counter *counters, uint32_t first, uint32_t end,
                              const uint64_t *selected, ix_tails tails, ix_survivor *out) {
    enum { QUEUE = 2 * WINDOWS_AT_ONCE * IX_WORDS };
    uint64_t words[QUEUE];
    uint32_t places[QUEUE]; /* window * IX_WORDS + word */
    size_t head = 0, tail = 0;
    for (uint32_t window = first; window < end; window++) {
        UNROLL for (uint32_t w = 0; w < IX_WORDS; w++) {
            words[tail] = counters[window].passed[w] & selected[w];
            places[tail] = window * IX_WORDS + w;
            tail += words[tail] != 0;
        }
    }
    for (; head != tail; head++) {
        uint64_t word = words[head % QUEUE], rest = word & (word - 1);
        uint32_t place = places[head % QUEUE], window = place / IX_WORDS;
        words[tail % QUEUE] = rest, places[tail % QUEUE] = place;
        tail += rest != 0;

        unsigned lane = 64 * (place % IX_WORDS) + (unsigned)__builtin_ctzll(word);
        const uint8_t *lines = tails.first + (size_t)lane * tails.lines * IX_LINE;
        __builtin_prefetch(lines, 0, 2);
        __builtin_prefetch(lines + (tails.lines - 1) * IX_LINE, 0, 2);
        *out++ = (ix_survivor){(uint16_t)lane, counter_of(&counters[window], lane), window};
    }
    return out;
}

static size_t list_survivors(const ix_counter *counters, uint32_t windows, const uint64_t *selected,
                             ix_tails tails, ix_survivor *out) {
    ix_survivor *next = out;
    for (uint32_t first = 0; first < windows; first += WINDOWS_AT_ONCE) {
        uint32_t end = IX_MIN(first + WINDOWS_AT_ONCE, windows);
        next = list_some(counters, first, end, selected, tails, next);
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
    int64_t hidden = __builtin_popcountll(hides & test->mask_points);
    int64_t first = test->cuts[0] - test->per_hidden[0] * hidden;
    int64_t second = test->cuts[1] - test->per_hidden[1] * hidden;
    int64_t needed = (IX_MIN(first, second) - test->per_vote * counter) / IX_POINT;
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
