#include "kernel.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define VEC_BYTES 32
#include "vec.h"

#define TABLE ix_avx2_kernels
#define NAME "avx2"
#define HELD_ROWS 1
#define TALLY_RUN 31 /* a count in each byte */

INLINE vec tally(vec sum, vec x) {
    const __m256i counts =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    const uint64_t nibbles = UINT64_C(0x0F0F0F0F0F0F0F0F);
    vec low = (vec)_mm256_shuffle_epi8(counts, (__m256i)(x & nibbles));
    vec high = (vec)_mm256_shuffle_epi8(counts, (__m256i)(x >> 4 & nibbles));
    return sum + (low + high);
}

INLINE vec widen(vec sum) { return (vec)_mm256_sad_epu8((__m256i)sum, _mm256_setzero_si256()); }

INLINE __m256i add_neighbours(vec a, vec b) {
    return _mm256_add_epi64(_mm256_unpacklo_epi64((__m256i)a, (__m256i)b),
                            _mm256_unpackhi_epi64((__m256i)a, (__m256i)b));
}

INLINE void totals(const vec *v, uint64_t *out) {
    __m256i a = add_neighbours(v[0], v[1]), b = add_neighbours(v[2], v[3]);
    store(out, (vec)_mm256_blend_epi32(a, b, 0xF0) + (vec)_mm256_permute2x128_si256(a, b, 0x21));
}

#include "loops.h"
#endif
