#include "kernel.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define VEC_BYTES 64
#include "vec.h"

#define TABLE ix_avx512_kernels
#define NAME "avx512"
#define HELD_ROWS 2
#define TALLY_RUN (1u << 20) /* a count in each word */

INLINE vec tally(vec sum, vec x) { return sum + (vec)_mm512_popcnt_epi64((__m512i)x); }

#define tally_bytes(sum, x) ((sum) + (vec)_mm512_popcnt_epi8((__m512i)(x)))

#define lane_sum(v) ((uint64_t)_mm512_reduce_add_epi64((__m512i)(v)))

INLINE vec widen(vec sum) { return sum; }

INLINE __m512i add_neighbours(vec a, vec b) {
    return _mm512_add_epi64(_mm512_unpacklo_epi64((__m512i)a, (__m512i)b),
                            _mm512_unpackhi_epi64((__m512i)a, (__m512i)b));
}

INLINE void totals(const vec *v, uint64_t *out) {
    __m512i a = add_neighbours(v[0], v[1]), b = add_neighbours(v[2], v[3]);
    __m512i halves =
        _mm512_add_epi64(_mm512_shuffle_i64x2(a, b, 0x44), _mm512_shuffle_i64x2(a, b, 0xEE));
    __m512i sums = _mm512_add_epi64(_mm512_shuffle_i64x2(halves, halves, 0x08),
                                    _mm512_shuffle_i64x2(halves, halves, 0x0D));
    _mm256_storeu_si256((void *)out, _mm512_castsi512_si256(sums));
}

#define OWN_LOGIC
#define TERNARY(table) (vec) _mm512_ternarylogic_epi64((__m512i)a, (__m512i)b, (__m512i)c, table)
INLINE vec differing(vec a, vec b, vec c) { return TERNARY(0x28); }
INLINE vec parity(vec a, vec b, vec c) { return TERNARY(0x96); }
INLINE vec carry_of(vec a, vec b, vec c) { return TERNARY(0xD4); }

#include "loops.h"
#endif
