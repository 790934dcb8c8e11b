#include "index/model_cache.h"

#include "base/os.h"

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
