/* How many of a sample of bits must agree, if nearly every match is to get that far.
 *
 * Cuts assume the least that a match implies: a pair exactly at the threshold, at its worst
 * overlap, whose differing bits lie anywhere. They use nothing about the gallery.
 *
 * Noise stands in for a reference's masked bits and dilutes its agreement. Its mask points give
 * that back as extra votes. The loss is not linear, so there is one cut for references that leave
 * most of the probe visible and, with more mask votes, a second chance for those that hide most.
 */
#ifndef IX_CUTS_H
#define IX_CUTS_H

#include <stdbool.h>

#define IX_CHANCES 2

/* What a match needs of a probe. A lead is agreeing less differing bits, over usable bits. */
typedef struct {
    bool plain;
    double threshold;
    double lead;          /* where the reference hides none of the probe's usable bits */
    double least_visible; /* the smallest share of them that it can leave and still match */
} ix_goal;

/* `usable` is the share of the probe's bits that are. */
ix_goal ix_goal_of(double threshold, bool plain, double usable);

typedef struct {
    double voters, mask_points;
    unsigned width; /* shifts over which the probe's bits are steady */
    bool last;      /* the cascade's last cut, rather than its first */
} ix_poll;

/* The mask votes, in all, that suit a chance. */
double ix_mask_votes(ix_goal goal, ix_poll poll, int chance);

/* The cut on agreeing voters plus mask votes, for any number of the latter. */
double ix_cut(ix_goal goal, ix_poll poll, int chance, double mask_votes);

/* About what share of impostors reach a cut. This only steers speed. */
double ix_impostor_share(ix_poll poll, double mask_votes, double cut);

#endif
