#include "evidence/groups.h"

#include <stdlib.h>
#include <string.h>

#include "irisdex_storage.h"

_Static_assert(1 << (IX_GROUPS - 1) >= IRISDEX_SAMPLE, "the groups must hold a whole sample");

ix_curve ix_own_kind_curve(const ix_model *model, const ix_autocorrelation *code) {
    uint32_t bits = model->shape.bits;
    return ix_pair_curve(model, ix_moments_of(code, code, bits, bits));
}

static int worst_first(const void *left, const void *right) {
    double a = ix_curve_at(*(const ix_curve *)left, IX_FAR_Z);
    double b = ix_curve_at(*(const ix_curve *)right, IX_FAR_Z);
    return (a < b) - (a > b);
}

void ix_set_groups(ix_model *model, ix_curve *curves, size_t eyes) {
    qsort(curves, eyes, sizeof *curves, worst_first);
    if (eyes >= IX_MANY_EYES) curves[0] = curves[1];
    memset(model->groups, 0, sizeof model->groups);
    size_t count = 0;
    for (size_t first = 0, end = 1; first < eyes; first = end, end = IX_MIN(2 * end, eyes)) {
        ix_curve middle = curves[(first + end - 1) / 2];
        bool as_before = count && !worst_first(&middle, &model->groups[count - 1].similarity);
        if (!as_before) model->groups[count++].similarity = middle;
        model->groups[count - 1].share += (double)(end - first);
    }
    for (size_t i = 0; i < count; i++) model->groups[i].share /= (double)eyes;
}
