/* An index's impostor model, and the sample of its templates that it follows. */
#ifndef IX_SAMPLE_H
#define IX_SAMPLE_H

#include "evidence/model.h"

irisdex_status ix_index_model(const irisdex_index *index, ix_model *out);

#endif
