#include "base/os.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

uint32_t ix_cores(void) {
    DWORD cores = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    return cores ? (uint32_t)cores : 1;
}

double ix_now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}

void ix_pause(bool long_wait) { Sleep(long_wait ? 1 : 0); }

static unsigned __stdcall run_thread(void *argument) {
    ix_thread *thread = argument;
    thread->run(thread->argument);
    return 0;
}

bool ix_thread_start(ix_thread *thread) {
    thread->handle = _beginthreadex(NULL, 0, run_thread, thread, 0, NULL);
    return thread->handle != 0;
}

void ix_thread_join(ix_thread *thread) {
    WaitForSingleObject((HANDLE)thread->handle, INFINITE);
    CloseHandle((HANDLE)thread->handle);
}

bool ix_pages_grow(ix_pages *pages, size_t bytes) {
    if (bytes <= pages->bytes) return true;
    void *data = VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (!data) return false;
    if (pages->data) memcpy(data, pages->data, pages->bytes);
    ix_pages_free(pages);
    *pages = (ix_pages){data, bytes};
    return true;
}

void ix_pages_free(ix_pages *pages) {
    if (pages->data) VirtualFree(pages->data, 0, MEM_RELEASE);
    *pages = (ix_pages){0};
}

static irisdex_status failed(const char *verb, const char *path) {
    return ix_fail(IRISDEX_IO, "cannot %s %s: Windows error %lu", verb, path, GetLastError());
}

enum { SUFFIX_ROOM = 32 };

/* The path in UTF-16, with room for a suffix. The caller frees it. */
static irisdex_status widen(const char *path, wchar_t **out) {
    int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0);
    if (!length) return ix_fail(IRISDEX_INVALID, "the path is not UTF-8");
    *out = malloc(((size_t)length + SUFFIX_ROOM) * sizeof **out);
    if (!*out) return IX_NO_MEMORY;
    MultiByteToWideChar(CP_UTF8, 0, path, -1, *out, length);
    return IRISDEX_OK;
}

static irisdex_status map_open_file(HANDLE file, const char *path, ix_pages *out) {
    LARGE_INTEGER size;
    if (!GetFileSizeEx(file, &size)) return failed("read", path);
    if (!size.QuadPart) return IRISDEX_OK;
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!mapping) return failed("map", path);
    void *data = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
    irisdex_status status = data ? IRISDEX_OK : failed("map", path);
    if (data) *out = (ix_pages){data, (size_t)size.QuadPart};
    CloseHandle(mapping);
    return status;
}

irisdex_status ix_file_map(const char *path, ix_pages *out) {
    *out = (ix_pages){0};
    wchar_t *wide = NULL;
    IX_TRY(widen(path, &wide));
    HANDLE file = CreateFileW(wide, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL,
                              OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, NULL);
    bool opened = file != INVALID_HANDLE_VALUE;
    irisdex_status status = opened ? map_open_file(file, path, out) : failed("open", path);
    if (opened) CloseHandle(file);
    free(wide);
    return status;
}

void ix_file_unmap(ix_pages *pages) {
    if (pages->data) UnmapViewOfFile(pages->data);
    *pages = (ix_pages){0};
}

/* Windows reads a few neighbouring pages either way. */
void ix_expect_scattered(const void *data, size_t bytes) { (void)data, (void)bytes; }
void ix_expect_whole(const void *data, size_t bytes) { (void)data, (void)bytes; }

static bool write_span(HANDLE file, ix_span span) {
    DWORD written = 0;
    for (size_t done = 0; done < span.bytes; done += written) {
        DWORD part = (DWORD)IX_MIN(span.bytes - done, (size_t)1 << 30);
        if (!WriteFile(file, (const uint8_t *)span.data + done, part, &written, NULL)) return false;
    }
    return true;
}

/* The file takes its folder's access rights, as is usual on Windows. */
static irisdex_status replace(const char *path, const wchar_t *target, wchar_t *draft,
                              const ix_span *spans, size_t count) {
    swprintf(draft + wcslen(draft), SUFFIX_ROOM, L".%lu", GetCurrentThreadId());
    HANDLE file =
        CreateFileW(draft, GENERIC_WRITE, 0, NULL, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, NULL);
    if (file == INVALID_HANDLE_VALUE) return failed("create", path);
    bool good = true;
    for (size_t i = 0; good && i < count; i++) good = write_span(file, spans[i]);
    irisdex_status status = good && FlushFileBuffers(file) ? IRISDEX_OK : failed("write", path);
    CloseHandle(file);
    if (!status &&
        !MoveFileExW(draft, target, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)) {
        status = failed("replace", path);
    }
    if (status) DeleteFileW(draft);
    return status;
}

irisdex_status ix_file_replace(const char *path, const ix_span *spans, size_t count) {
    wchar_t *target = NULL, *draft = NULL;
    irisdex_status status = widen(path, &target);
    if (!status) status = widen(path, &draft);
    if (!status) status = replace(path, target, draft, spans, count);
    free(target);
    free(draft);
    return status;
}
#endif
