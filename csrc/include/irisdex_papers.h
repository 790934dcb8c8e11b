/* The Bloom transform, the DS score and incremental matching. Included by irisdex.h. */
#ifndef IRISDEX_PAPERS_H
#define IRISDEX_PAPERS_H

#include "irisdex.h"

#endif
