/* What differs between operating systems: see os_posix.c and os_windows.c. */
#ifndef IX_OS_H
#define IX_OS_H

#include "base/status.h"

/* Cores that this process may use: on Linux, within its affinity and its container's quota. */
uint32_t ix_cores(void);

/* Linux only: the cores' worth of time that this process's cgroups allow, or UINT32_MAX for any.
 * `root` is "", or a folder that stands in for the file system's root. */
uint32_t ix_cpu_quota(const char *root);

/* Seconds on a steady clock. */
double ix_now(void);

/* Gives up the core: for a moment, or with `long_wait` for a millisecond. */
void ix_pause(bool long_wait);

typedef struct {
    void (*run)(void *);
    void *argument;
    uintptr_t handle;
} ix_thread;

bool ix_thread_start(ix_thread *thread);
void ix_thread_join(ix_thread *thread);

/* Whole pages, which start as zeros and take no memory until written. */
typedef struct {
    uint8_t *data;
    size_t bytes;
} ix_pages;

/* Makes room for at least `bytes`, keeping the contents. False if there is no memory. */
bool ix_pages_grow(ix_pages *pages, size_t bytes);
void ix_pages_free(ix_pages *pages);

/* Maps a whole file read-only. An empty file gives no pages. */
irisdex_status ix_file_map(const char *path, ix_pages *out);
void ix_file_unmap(ix_pages *pages);

/* Hints for mapped bytes: that they are read here and there, so that touching one page should not
 * load its neighbours; or that they are about to be read whole. */
void ix_expect_scattered(const void *data, size_t bytes);
void ix_expect_whole(const void *data, size_t bytes);

typedef struct {
    const void *data;
    size_t bytes;
} ix_span;

/* Writes the spans to a new private file, syncs it and renames it to `path`. */
irisdex_status ix_file_replace(const char *path, const ix_span *spans, size_t count);

#endif
