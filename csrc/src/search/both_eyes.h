/* Brings in the other templates of the people whom a search has hit, to add up their two eyes. */
#ifndef IX_BOTH_EYES_H
#define IX_BOTH_EYES_H

#include "search/request.h"

/* Gives each hit the strength and the verdict of the two people as a whole. With `fuse`, it also
 * gets its group's answer and their closest pair. The hits' order is lost. */
irisdex_status ix_add_both_eyes(const ix_request *request, ix_hits *hits);

#endif
