/* The two papers' part of a kernel table. */
#ifndef IX_PAPER_KERNELS_H
#define IX_PAPER_KERNELS_H

typedef struct {
    int reserved;
} ix_paper_kernels;

#endif
