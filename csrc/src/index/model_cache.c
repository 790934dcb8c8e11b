#include "index/model_cache.h"

#include "index/index.h"

/* Nobody waits for the lock: a child forked while it was held would wait for ever. */
static bool try_lock(ix_model_cache *cache) {
    for (int attempt = 0; attempt < 1000; attempt++) {
        if (!__atomic_test_and_set(&cache->locked, __ATOMIC_ACQUIRE)) return true;
        ix_pause(false);
    }
    return false;
}

void ix_model_cache_read(ix_model_cache *cache, ix_fitted_model *out) {
    if (!try_lock(cache)) return;
    *out = cache->fitted;
    __atomic_clear(&cache->locked, __ATOMIC_RELEASE);
}

void ix_model_cache_write(ix_model_cache *cache, const ix_fitted_model *fitted) {
    if (!try_lock(cache)) return;
    cache->fitted = *fitted;
    __atomic_clear(&cache->locked, __ATOMIC_RELEASE);
}

void ix_sample_follow(irisdex_index *index, const irisdex_index *previous, const uint64_t *changed,
                      size_t count) {
    ix_fitted_model *fitted = &index->model->fitted;
    ix_model_cache_read(previous->model, fitted);
    if (count && fitted->watched_count > IX_WATCHED) fitted->current = false;
    for (size_t i = 0; fitted->current && count && i < fitted->watched_count; i++) {
        if (ix_contains(changed, count, fitted->watched[i])) fitted->current = false;
    }
    for (size_t i = 0; fitted->current && i < count; i++) {
        ix_entry entry = ix_entry_at(index, changed[i]);
        if (ix_in_use(entry)) ix_model_cache_notice(index->model, entry.checksum);
    }
}
