#include "kernel.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define VEC_BYTES 16
#include "vec.h"

#define TABLE ix_neon_kernels
#define NAME "neon"
#define HELD_ROWS 2
#define TALLY_RUN 31 /* a count in each byte */

INLINE vec tally(vec sum, vec x) { return (vec)vaddq_u8((uint8x16_t)sum, vcntq_u8((uint8x16_t)x)); }

INLINE vec widen(vec sum) { return (vec)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8((uint8x16_t)sum))); }

INLINE void totals(const vec *v, uint64_t *out) {
    UNROLL for (int i = 0; i < HELD; i += 2) {
        store(out + i, (vec)vpaddq_u64((uint64x2_t)v[i], (uint64x2_t)v[i + 1]));
    }
}

#define OWN_LOGIC
INLINE vec differing(vec a, vec b, vec mask) { return (a ^ b) & mask; }
INLINE vec parity(vec a, vec b, vec c) { return a ^ b ^ c; }
INLINE vec carry_of(vec a, vec b, vec sum) {
    return (vec)vbslq_u64((uint64x2_t)(a ^ b), (uint64x2_t)~sum, (uint64x2_t)a);
}

#include "loops.h"
#endif
