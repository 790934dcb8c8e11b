/* From a stored template to the form in which the second look reads it. */
#ifndef IX_SHEET_H
#define IX_SHEET_H

#include "score/shape.h"

enum { IX_SHEET_COLUMNS = 256 };

/* Lays out the first 2 * depths rows of a masked template with 256 or 512 columns, after rolling
 * it by `shift` as the score does. Of 512 columns it keeps every second one. */
void ix_make_sheet(ix_rows template, uint32_t cols, uint32_t depths, int32_t shift, ix_sheet *out);

/* Where ix_sector_counts holds a band's sector. Sectors run clockwise from 3 o'clock. */
static inline unsigned ix_sector_at(unsigned band, unsigned sector) {
    return band * IX_SECTORS + (sector ^ 3); /* a word's first column is its highest bit */
}

#endif
