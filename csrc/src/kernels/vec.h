/* A vector of VEC_BYTES, with the compiler's own operators on its 64-bit lanes. */
#include <string.h>

#include "kernel.h"

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define VEC_WORDS (VEC_BYTES / 8)
#define HELD 4 /* templates whose tallies a loop keeps in registers */

typedef uint64_t vec __attribute__((vector_size(VEC_BYTES)));

INLINE vec load(const void *from) {
    vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* GCC would load a value again for each use, which upsets the hardware's prefetching. */
INLINE vec load_once(const void *from) {
    vec value = load(from);
#ifdef __AVX512F__
    __asm__("" : "+v"(value));
#endif
    return value;
}

INLINE void store(void *to, vec value) { memcpy(to, &value, sizeof value); }

INLINE vec broadcast(uint64_t word) { return (vec){0} + word; }
