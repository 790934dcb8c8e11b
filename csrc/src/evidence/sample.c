#include "evidence/sample.h"

#include <stdlib.h>
#include <string.h>

#include "index/integrity.h"

/* By ascending checksum. */
typedef struct {
    uint32_t checksums[IRISDEX_SAMPLE];
    uint64_t slots[IRISDEX_SAMPLE];
    size_t count;
} sample;

static uint32_t limit_of(const sample *s) {
    return s->count == IRISDEX_SAMPLE ? s->checksums[s->count - 1] : UINT32_MAX;
}

static void offer(const irisdex_index *index, sample *s, uint32_t checksum, uint64_t slot) {
    size_t at = s->count;
    while (at && s->checksums[at - 1] >= checksum) at--;
    if (at < s->count && s->checksums[at] == checksum) {
        /* Different codes can share a checksum; their slots must not decide. */
        if (memcmp(ix_item(index, IRISDEX_CODES, slot), ix_item(index, IRISDEX_CODES, s->slots[at]),
                   index->layout.shape.stride) < 0) {
            s->slots[at] = slot;
        }
        return;
    }
    s->count += s->count < IRISDEX_SAMPLE;
    memmove(s->checksums + at + 1, s->checksums + at, (s->count - 1 - at) * sizeof *s->checksums);
    memmove(s->slots + at + 1, s->slots + at, (s->count - 1 - at) * sizeof *s->slots);
    s->checksums[at] = checksum, s->slots[at] = slot;
}

static irisdex_status draw(const irisdex_index *index, sample *s) {
    if (!ix_kernel()) return IRISDEX_INVALID;
    uint64_t in_use = 0;
    s->count = 0;
    for (uint64_t slot = 0; slot < index->view.slots; slot++) {
        if (slot % IRISDEX_BLOCK == 0) IX_TRY(ix_verify_block(index, slot / IRISDEX_BLOCK, 0));
        ix_entry entry = ix_entry_at(index, slot);
        if (!ix_in_use(entry)) continue;
        in_use++;
        if (entry.checksum <= limit_of(s)) offer(index, s, entry.checksum, slot);
    }
    if (in_use == index->view.size) return IRISDEX_OK;
    return ix_fail(IRISDEX_DAMAGED, "expected %llu templates, found %llu",
                   (unsigned long long)index->view.size, (unsigned long long)in_use);
}

irisdex_status irisdex_index_sample(const irisdex_index *index, uint64_t slots[IRISDEX_SAMPLE],
                                    size_t *count) {
    IX_REQUIRE(index && slots && count);
    sample s;
    IX_TRY(draw(index, &s));
    memcpy(slots, s.slots, s.count * sizeof *slots);
    *count = s.count;
    return IRISDEX_OK;
}

static irisdex_status fit(const irisdex_index *index, const sample *s, ix_model *out) {
    const ix_shape *shape = &index->layout.shape;
    uint8_t *codes = malloc(2 * s->count * shape->bytes + 1);
    if (!codes) return IX_NO_MEMORY;
    uint8_t *masks = codes + s->count * shape->bytes;
    irisdex_status status = irisdex_index_fetch(index, s->slots, s->count, NULL, codes, masks);
    if (!status) {
        status = ix_fit_model(
            &(irisdex_templates){shape->rows, shape->cols, s->count, codes, masks}, out);
    }
    free(codes);
    return status;
}

/* Nobody waits for the lock: a child forked while it was held would wait for ever. */
static bool try_lock(ix_sample_cache *cache) {
    for (int attempt = 0; attempt < 1000; attempt++) {
        if (!__atomic_test_and_set(&cache->locked, __ATOMIC_ACQUIRE)) return true;
        ix_pause(false);
    }
    return false;
}

static void copy_state(ix_sample_cache *to, const ix_sample_cache *from, ix_sample_cache *shared) {
    if (!try_lock(shared)) return;
    to->current = from->current, to->fitted = from->fitted, to->limit = from->limit;
    to->fingerprint = from->fingerprint, to->model = from->model;
    __atomic_clear(&shared->locked, __ATOMIC_RELEASE);
}

static irisdex_status current_model(const irisdex_index *index, ix_sample_cache *own) {
    copy_state(own, index->sample, index->sample);
    if (own->current) return IRISDEX_OK;
    sample s;
    IX_TRY(draw(index, &s));
    uint64_t fingerprint = s.count;
    for (size_t i = 0; i < s.count; i++) fingerprint = ix_mix(fingerprint + s.checksums[i]);
    if (!own->fitted || fingerprint != own->fingerprint) IX_TRY(fit(index, &s, &own->model));
    own->current = own->fitted = true, own->limit = limit_of(&s), own->fingerprint = fingerprint;
    copy_state(index->sample, own, index->sample);
    return IRISDEX_OK;
}

irisdex_status ix_index_model(const irisdex_index *index, ix_model *out) {
    ix_sample_cache own = {0};
    IX_TRY(current_model(index, &own));
    *out = own.model;
    out->encoder = index->layout.encoder;
    return IRISDEX_OK;
}

irisdex_status irisdex_index_model(const irisdex_index *index, irisdex_model *out) {
    IX_REQUIRE(index && out);
    ix_model model;
    IX_TRY(ix_index_model(index, &model));
    memset(out, 0, sizeof *out);
    memcpy(out, &model, sizeof model);
    return IRISDEX_OK;
}
