/* The standard normal distribution. */
#ifndef IX_NORMAL_H
#define IX_NORMAL_H

#include <math.h>

/* What a standard normal value exceeds with this chance, to within 0.0005; 0 for chances above a
 * half. From Abramowitz and Stegun, 26.2.23. */
static inline double ix_normal_quantile(double chance) {
    double t = sqrt(-2 * log(fmin(fmax(chance, 1e-300), 0.5)));
    return t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                   (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
}

#endif
