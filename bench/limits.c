/* One core's limits: bytes read from memory, and 512-bit logic operations, each in a second. */
#include <immintrin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BYTES = 256 << 20, CHAINS = 16, STEPS = 10000000, RUNS = 7 };

static volatile __m512i sink;

static void read_all(const __m512i *lines) {
    __m512i sum = {0};
    for (size_t i = 0; i < BYTES / sizeof *lines; i++) sum ^= lines[i];
    sink = sum;
}

/* Sixteen registers, so that no operation waits for another. */
static void compute(const __m512i *lines) {
    for (int step = 0; step < STEPS; step++) {
        __asm__ volatile(".irp r, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                         "vpxorq %0, %%zmm\\r, %%zmm\\r\n"
                         ".endr" ::"v"(*lines)
                         : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                           "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static double best_seconds(void (*run)(const __m512i *), const __m512i *lines) {
    double best = 1e9;
    for (int i = 0; i < RUNS; i++) {
        double start = now();
        run(lines);
        double taken = now() - start;
        if (taken < best) best = taken;
    }
    return best;
}

int main(void) {
    __m512i *lines = aligned_alloc(2 << 20, BYTES);
    if (!lines) return 1;
    madvise(lines, BYTES, MADV_HUGEPAGE);
    memset(lines, 0x5A, BYTES);
    printf("%g %g\n", BYTES / best_seconds(read_all, lines),
           (double)CHAINS * STEPS / best_seconds(compute, lines));
    free(lines);
    return 0;
}
