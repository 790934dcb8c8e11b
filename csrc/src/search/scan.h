/* Takes every probe of a request past every selected slot, on several threads. */
#ifndef IX_SCAN_H
#define IX_SCAN_H

#include "search/request.h"

/* Adds each probe's hits, weighed, to `out`, and the bits compared to the results' work. Unless
 * `again` is NULL, only the probes that it marks search, and they scan exactly. */
irisdex_status ix_scan(const ix_request *request, const bool *again, ix_hits *out);

#endif
