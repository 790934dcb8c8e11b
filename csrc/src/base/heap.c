#include "base/heap.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/kernel.h"

/* The byte before the lines says how far back the allocation starts. */
void *ix_lines_alloc(size_t bytes) {
    uint8_t *start = malloc(bytes + IX_LINE);
    if (!start) return NULL;
    uint8_t *lines = start + (IX_LINE - (uintptr_t)start % IX_LINE);
    lines[-1] = (uint8_t)(lines - start);
    return lines;
}

void ix_lines_free(void *lines) {
    if (lines) free((uint8_t *)lines - ((uint8_t *)lines)[-1]);
}

irisdex_status ix_reserve(void *array, size_t *capacity, size_t count, size_t item_bytes) {
    if (count <= *capacity) return IRISDEX_OK;
    if (count > SIZE_MAX / 4 / item_bytes) return IX_NO_MEMORY;
    size_t room = IX_MAX(count + 15, 2 * *capacity);
    void *items;
    memcpy(&items, array, sizeof items);
    items = realloc(items, room * item_bytes);
    if (!items) return IX_NO_MEMORY;
    memcpy(array, &items, sizeof items);
    *capacity = room;
    return IRISDEX_OK;
}
