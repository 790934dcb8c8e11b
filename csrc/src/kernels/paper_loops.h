/* The two papers' inner loops. See loops.h for the vocabulary. */

#define PAPER_KERNELS {0}
