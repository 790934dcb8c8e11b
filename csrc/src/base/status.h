/* Reporting failures. */
#ifndef IX_STATUS_H
#define IX_STATUS_H

#include <stdbool.h>

#include "irisdex.h"

#define IX_MESSAGE_BYTES 512

/* Sets the calling thread's irisdex_last_error() and returns `status`. */
irisdex_status ix_fail(irisdex_status status, const char *format, ...)
    __attribute__((format(__printf__, 2, 3)));

#define IX_NO_MEMORY (ix_fail(IRISDEX_NO_MEMORY, "out of memory"), IRISDEX_NO_MEMORY)

#define IX_TRY(call)                   \
    do {                               \
        irisdex_status tried = (call); \
        if (tried) return tried;       \
    } while (0)

/* For arguments. The condition's own text is the message. */
#define IX_REQUIRE(condition)                                                  \
    do {                                                                       \
        if (!(condition)) {                                                    \
            ix_fail(IRISDEX_INVALID, "%s: expected %s", __func__, #condition); \
            return IRISDEX_INVALID;                                            \
        }                                                                      \
    } while (0)

#define IX_MIN(a, b) ((a) < (b) ? (a) : (b))
#define IX_MAX(a, b) ((a) > (b) ? (a) : (b))
#define IX_CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

#endif
