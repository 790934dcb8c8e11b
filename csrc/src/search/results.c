#include "search/results.h"

#include <stdlib.h>
#include <string.h>

#include "base/heap.h"

#define ORDER_BY(x, y) \
    if ((x) != (y)) return (x) < (y) ? -1 : 1

irisdex_status ix_matches_add(ix_matches *list, const irisdex_match *matches, size_t count) {
    if (!count) return IRISDEX_OK;
    IX_TRY(ix_reserve(&list->items, &list->capacity, list->count + count, sizeof *matches));
    memcpy(list->items + list->count, matches, count * sizeof *matches);
    list->count += count;
    return IRISDEX_OK;
}

static int by_likeness(const irisdex_match *a, const irisdex_match *b) {
    ORDER_BY(a->comparison.score, b->comparison.score);
    ORDER_BY(abs(a->comparison.shift), abs(b->comparison.shift));
    return 0;
}

static int by_rank(const void *left, const void *right) {
    const irisdex_match *a = left, *b = right;
    ORDER_BY(a->probe, b->probe);
    int order = by_likeness(a, b);
    if (order) return order;
    ORDER_BY(a->id, b->id);
    /* One person's templates: the slot comes last, as it depends on the order of enrolment. */
    ORDER_BY(a->comparison.shift, b->comparison.shift);
    ORDER_BY(a->slot, b->slot);
    return 0;
}

static int by_person(const void *left, const void *right) {
    const irisdex_match *a = left, *b = right;
    ORDER_BY(a->probe, b->probe);
    ORDER_BY(a->id, b->id);
    return by_rank(a, b);
}

void ix_matches_rank(ix_matches *list, uint64_t k, bool keep_ties) {
    if (list->count < 2) return;
    irisdex_match *items = list->items;
    qsort(items, list->count, sizeof *items, by_person);
    size_t people = 1;
    for (size_t i = 1; i < list->count; i++) {
        const irisdex_match *last = &items[people - 1];
        if (items[i].probe != last->probe || items[i].id != last->id) items[people++] = items[i];
    }
    qsort(items, people, sizeof *items, by_rank);
    size_t kept = 1;
    for (size_t i = 1, rank = 1; i < people; i++, rank++) {
        const irisdex_match *last = &items[kept - 1];
        if (items[i].probe != last->probe) rank = 0;
        if (!k || rank < k || (keep_ties && !by_likeness(&items[i], last)))
            items[kept++] = items[i];
    }
    list->count = kept;
}

/* Where the matches of this probe and later ones start. */
static size_t start_of(const irisdex_results *results, size_t probe) {
    size_t low = 0, high = results->matches.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (results->matches.items[middle].probe < results->first_probe + probe) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

irisdex_status irisdex_results_matches(const irisdex_results *results, size_t probe,
                                       const irisdex_match **matches, size_t *count) {
    IX_REQUIRE(results && matches && count && probe < results->probes);
    size_t start = start_of(results, probe);
    *count = start_of(results, probe + 1) - start;
    *matches = *count ? results->matches.items + start : NULL;
    if (!results->flaws[probe]) return IRISDEX_OK;
    return ix_fail(IRISDEX_UNUSABLE, "probe %llu is unusable: %s", (unsigned long long)probe,
                   irisdex_flaw_message(results->flaws[probe]));
}

const irisdex_match *irisdex_results_all(const irisdex_results *results, size_t *count) {
    if (count) *count = results ? results->matches.count : 0;
    return results ? results->matches.items : NULL;
}

const uint8_t *irisdex_results_flaws(const irisdex_results *results, size_t *count) {
    if (count) *count = results ? results->probes : 0;
    return results ? results->flaws : NULL;
}

double irisdex_results_threshold(const irisdex_results *results) {
    return results ? results->threshold : 0;
}

double irisdex_results_work(const irisdex_results *results) { return results ? results->work : 0; }

void irisdex_results_free(irisdex_results *results) {
    if (results) free(results->matches.items);
    free(results);
}
