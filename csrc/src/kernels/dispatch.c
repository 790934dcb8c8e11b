/* Chooses the kernel table at run time. */
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

extern const ix_kernels ix_portable_kernels, ix_avx2_kernels, ix_avx512_kernels, ix_neon_kernels;

enum { MOST_TABLES = 3 };

#if defined(__x86_64__)
#include <cpuid.h>

static bool has(unsigned features, unsigned wanted) { return (features & wanted) == wanted; }

static size_t add_vector_tables(const ix_kernels **tables) {
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_POPCNT)) return 0;
    /* The operating system must also save the wide registers. */
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
    if (!has(saved, 0x06) || !has(b, bit_AVX2 | bit_BMI | bit_BMI2)) return 0;
    tables[0] = &ix_avx2_kernels;
    if (!has(saved, 0xE6) || !has(c, bit_AVX512VPOPCNTDQ | bit_AVX512BITALG) ||
        !has(b, bit_AVX512F | bit_AVX512BW | bit_AVX512VL | bit_AVX512DQ)) {
        return 1;
    }
    tables[1] = &ix_avx512_kernels;
    return 2;
}
#elif defined(__aarch64__)
static size_t add_vector_tables(const ix_kernels **tables) {
    tables[0] = &ix_neon_kernels;
    return 1;
}
#else
static size_t add_vector_tables(const ix_kernels **tables) {
    (void)tables;
    return 0;
}
#endif

static const ix_kernels *chosen;

static const ix_kernels *find(const char *setting, const char *name) {
    const ix_kernels *tables[MOST_TABLES] = {&ix_portable_kernels}; /* slowest first */
    size_t count = 1 + add_vector_tables(tables + 1);
    if (!name || !*name) return tables[count - 1];
    char names[64] = "";
    for (size_t i = 0; i < count; i++) {
        if (!strcmp(tables[i]->name, name)) return tables[i];
        strcat(strcat(names, i ? ", " : ""), tables[i]->name);
    }
    ix_fail(IRISDEX_INVALID, "%s must be one that this CPU runs (%s), got '%.40s'", setting, names,
            name);
    return NULL;
}

const ix_kernels *ix_kernel(void) {
    const ix_kernels *table = __atomic_load_n(&chosen, __ATOMIC_ACQUIRE);
    if (table) return table;
    const ix_kernels *first = find("IRISDEX_KERNEL", getenv("IRISDEX_KERNEL"));
    __atomic_compare_exchange_n(&chosen, &table, first, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    return table ? table : first;
}

const char *irisdex_kernel(void) {
    const ix_kernels *table = ix_kernel();
    return table ? table->name : NULL;
}

irisdex_status irisdex_use_kernel(const char *name) {
    const ix_kernels *table = find("the kernel", name);
    if (!table) return IRISDEX_INVALID;
    __atomic_store_n(&chosen, table, __ATOMIC_RELEASE);
    return IRISDEX_OK;
}
