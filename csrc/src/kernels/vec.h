/* A vector of VEC_BYTES, with the compiler's own operators on its 64-bit lanes. */
#include <string.h>

#include "kernel.h"

#define INLINE static inline __attribute__((always_inline))
#define PRAGMA(text) _Pragma(#text)
#define UNROLL PRAGMA(GCC unroll 16)
#define VEC_WORDS (VEC_BYTES / 8)

typedef uint64_t vec __attribute__((vector_size(VEC_BYTES)));

INLINE vec load(const void *from) {
    vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(void *to, vec value) { memcpy(to, &value, sizeof value); }

INLINE vec broadcast(uint64_t word) { return (vec){0} + word; }
