/* Heap memory: aligned for the kernels, or growing. */
#ifndef IX_HEAP_H
#define IX_HEAP_H

#include "base/status.h"

/* Not cleared, and aligned to a line. NULL if there is no memory. */
void *ix_lines_alloc(size_t bytes);
void ix_lines_free(void *lines);

/* Makes room for `count` items in the malloc'ed array that `array` points to. */
irisdex_status ix_reserve(void *array, size_t *capacity, size_t count, size_t item_bytes);

#endif
