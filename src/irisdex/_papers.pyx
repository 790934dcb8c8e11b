"""Bindings of irisdex_papers.h. Every call of any length releases the GIL."""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from irisdex._capi cimport irisdex_options, irisdex_status, irisdex_templates
from irisdex._core cimport HeldTemplates, Buffer, Call, check

import numpy as np

from irisdex import errors


cdef extern from "irisdex_papers.h" nogil:
    const uint32_t IRISDEX_BLOOM_MAX_HEIGHT, IRISDEX_NO_SLOT

    ctypedef struct irisdex_filters:
        uint32_t filters, words
        size_t count
        const uint64_t *bits

    irisdex_status irisdex_bloom_layout(uint32_t rows, uint32_t cols, uint32_t width,
                                        uint32_t height, uint32_t *filters, uint32_t *words)
    irisdex_status irisdex_bloom_transform(const irisdex_templates *templates, uint32_t width,
                                           uint32_t height, int32_t shift, uint64_t *out)
    irisdex_status irisdex_bloom_scores(const irisdex_filters *probes, const irisdex_filters *nodes,
                                        const uint64_t *pairs, size_t count,
                                        const irisdex_options *options, double *scores)

    ctypedef struct irisdex_sorted:
        pass
    ctypedef struct irisdex_candidate:
        pass
    ctypedef struct irisdex_step:
        pass
    ctypedef struct irisdex_exclusion:
        const double *tolerances
        const double *ceilings
        uint32_t eager

    irisdex_status irisdex_sorted_create(uint32_t rows, uint32_t cols, const uint32_t *order,
                                         const uint32_t *ends, size_t windows, irisdex_sorted **out)
    void irisdex_sorted_free(irisdex_sorted *sorted)
    uint64_t irisdex_sorted_size(const irisdex_sorted *sorted)
    irisdex_status irisdex_sorted_put(irisdex_sorted *sorted, const uint64_t *slots,
                                      const irisdex_templates *templates)
    irisdex_status irisdex_sorted_erase(irisdex_sorted *sorted, const uint64_t *slots, size_t count)
    irisdex_status irisdex_sorted_search(const irisdex_sorted *sorted,
                                         const irisdex_templates *probes,
                                         const irisdex_exclusion *exclusion,
                                         const irisdex_options *options, size_t keep,
                                         irisdex_candidate *candidates, irisdex_step *steps)


MAX_HEIGHT, NO_SLOT = IRISDEX_BLOOM_MAX_HEIGHT, IRISDEX_NO_SLOT
CANDIDATE = np.dtype([("score", "f8"), ("slot", "u4"), ("shift", "i4")])
STEP = np.dtype([("bits", "u8"), ("leader", "u4"), ("templates", "u4")])


def bloom_layout(shape, uint32_t width, uint32_t height):
    cdef uint32_t filters, words
    check(irisdex_bloom_layout(shape[0], shape[1], width, height, &filters, &words))
    return filters, words


def bloom_transform(templates, uint32_t width, uint32_t height, int32_t shift):
    cdef HeldTemplates batch = HeldTemplates(templates)
    filters = np.empty((batch.c.count, *bloom_layout(templates.shape, width, height)), np.uint64)
    cdef Buffer out = Buffer(filters)
    with nogil:
        status = irisdex_bloom_transform(&batch.c, width, height, shift, <uint64_t *>out.view.buf)
    check(status)
    return filters


cdef Buffer hold_filters(array, irisdex_filters *filters):
    filters.count, filters.filters, filters.words = array.shape
    cdef Buffer held = Buffer(array, 8 * array.size)
    filters.bits = <uint64_t *>held.view.buf
    return held


def bloom_scores(probes, nodes, pairs, options):
    cdef irisdex_filters first, second
    held = hold_filters(probes, &first), hold_filters(nodes, &second)
    cdef size_t count = len(pairs)
    scores = np.empty(count)
    cdef Buffer given = Buffer(pairs, 16 * count), out = Buffer(scores)
    cdef Call call = Call(options)
    with nogil:
        status = irisdex_bloom_scores(
            &first, &second, <uint64_t *>given.view.buf, count, &call.c, <double *>out.view.buf
        )
    del held
    call.finish(status)
    return scores


cdef class Sorted:
    """Has no lock, but refuses calls that would overlap with a change."""

    cdef irisdex_sorted *handle
    cdef size_t windows
    cdef int users  # searches under way, or -1 during a change

    def __cinit__(self, shape, order, ends):
        self.windows = len(ends)
        if not self.windows or ends.max() > len(order):
            raise errors.InputError("expected one or more windows, all within the order")
        cdef Buffer bits = Buffer(order, 4 * len(order)), limits = Buffer(ends, 4 * self.windows)
        check(irisdex_sorted_create(
            shape[0], shape[1], <uint32_t *>bits.view.buf, <uint32_t *>limits.view.buf,
            self.windows, &self.handle,
        ))

    def __dealloc__(self):
        irisdex_sorted_free(self.handle)

    cdef int enter(self, int step) except -1:
        if self.users < 0 or self.users and step < 0:
            raise errors.GalleryError("a matcher cannot be changed and used at the same time")
        self.users += step
        return 0

    def __len__(self):
        return irisdex_sorted_size(self.handle)

    def put(self, slots, templates):
        cdef HeldTemplates batch = HeldTemplates(templates)
        cdef Buffer places = Buffer(slots, 8 * batch.c.count)
        self.enter(-1)
        with nogil:
            status = irisdex_sorted_put(self.handle, <uint64_t *>places.view.buf, &batch.c)
        self.users = 0
        check(status)

    def erase(self, slots):
        cdef Buffer places = Buffer(slots)
        self.enter(-1)
        with nogil:
            status = irisdex_sorted_erase(
                self.handle, <uint64_t *>places.view.buf, places.view.len // 8
            )
        self.users = 0
        check(status)

    def search(self, probes, tolerances, ceilings, bint eager, size_t keep, options):
        cdef HeldTemplates batch = HeldTemplates(probes)
        cdef Call call = Call(options)
        cdef irisdex_exclusion rule = irisdex_exclusion(NULL, NULL, eager)
        cdef Buffer relative, absolute
        if tolerances is not None:
            relative = Buffer(tolerances, 8 * self.windows)
            rule.tolerances = <double *>relative.view.buf
        if ceilings is not None:
            absolute = Buffer(ceilings, 8 * self.windows)
            rule.ceilings = <double *>absolute.view.buf
        best = np.empty((batch.c.count, keep), CANDIDATE)
        steps = np.empty((batch.c.count, self.windows), STEP)
        cdef Buffer best_out = Buffer(best), steps_out = Buffer(steps)
        self.enter(1)
        with nogil:
            status = irisdex_sorted_search(
                self.handle, &batch.c, &rule, &call.c, keep,
                <irisdex_candidate *>best_out.view.buf, <irisdex_step *>steps_out.view.buf,
            )
        self.users -= 1
        call.finish(status)
        return best, steps
