/* The calls of irisdex_model.h. */
#include <stdlib.h>
#include <string.h>

#include "evidence/sample.h"
#include "score/options.h"

irisdex_status irisdex_index_model(const irisdex_index *index, irisdex_model *out) {
    IX_REQUIRE(index && out);
    ix_model model;
    IX_TRY(ix_index_model(index, &model));
    memset(out, 0, sizeof *out);
    memcpy(out, &model, sizeof model);
    return IRISDEX_OK;
}

static irisdex_status read_arguments(const irisdex_model *given, const irisdex_options *options,
                                     ix_model *model, irisdex_options *read) {
    memcpy(model, given, sizeof *model);
    IX_TRY(ix_make_shape(model->shape.rows, model->shape.cols, &model->shape));
    IX_TRY(ix_read_options(options, &model->shape, read));
    if (read->plain) return ix_fail(IRISDEX_INVALID, "the model is not of plain distances");
    return IRISDEX_OK;
}

irisdex_status irisdex_model_threshold(const irisdex_model *model, const irisdex_options *options,
                                       double *out) {
    IX_REQUIRE(model && out);
    ix_model own;
    irisdex_options read;
    IX_TRY(read_arguments(model, options, &own, &read));
    double rate = ix_allowed_rate(&read, read.comparisons);
    return ix_model_threshold(&own, rate, (uint32_t)read.max_shift, out);
}

irisdex_status irisdex_model_quantile(const irisdex_model *model, const irisdex_options *options,
                                      double share, double *out) {
    IX_REQUIRE(model && out && share > 0 && share <= 1);
    ix_model own;
    irisdex_options read;
    IX_TRY(read_arguments(model, options, &own, &read));
    *out = ix_model_quantile(&own, share, (uint32_t)read.max_shift);
    return IRISDEX_OK;
}

static irisdex_status fill_strengths(const ix_model *model, const irisdex_templates *probes,
                                     const irisdex_templates *references, uint32_t max_shift,
                                     irisdex_comparison *out) {
    const ix_kernels *kernel = ix_kernel();
    if (!kernel) return IRISDEX_INVALID;
    ix_autocorrelation probe, *stored = calloc(references->count + 1, sizeof *stored);
    if (!stored) return IX_NO_MEMORY;
    const ix_shape *shape = &model->shape;
    for (size_t r = 0; r < references->count; r++) {
        ix_autocorrelate(kernel, shape, ix_template(references, shape, r), &stored[r]);
    }
    for (size_t p = 0; p < probes->count; p++) {
        ix_autocorrelate(kernel, shape, ix_template(probes, shape, p), &probe);
        for (size_t r = 0; r < references->count; r++, out++) {
            out->strength = (float)ix_strength_of(model, &probe, &stored[r], *out, max_shift);
        }
    }
    free(stored);
    return IRISDEX_OK;
}

irisdex_status irisdex_model_compare(const irisdex_model *model, const char *encoder,
                                     const irisdex_templates *probes,
                                     const irisdex_templates *references,
                                     const irisdex_options *options, irisdex_comparison *out) {
    IX_REQUIRE(model);
    ix_model own;
    irisdex_options read;
    IX_TRY(read_arguments(model, options, &own, &read));
    IX_TRY(ix_require_shape(references, &own.shape));
    if (ix_find_encoder(encoder, &own.shape) != own.encoder) {
        return ix_fail(IRISDEX_INVALID, "the model is of another encoder than the templates");
    }
    IX_TRY(irisdex_compare(probes, references, options, out));
    return fill_strengths(&own, probes, references, (uint32_t)read.max_shift, out);
}
