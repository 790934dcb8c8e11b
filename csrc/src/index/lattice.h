/* Where in a template the points of its sketch lie. Part of the stored format. */
#ifndef IX_LATTICE_H
#define IX_LATTICE_H

#include "index/sketch.h"

/* Sets the layout's `tail_lines` and `points`, from its shape, encoder and version. */
void ix_place_points(ix_layout *layout);

#endif
