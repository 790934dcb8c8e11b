/* Codes that carry too little information to tell anyone apart. */
#include "shape.h"

enum { USABLE, MASKED, CONSTANT };

irisdex_status irisdex_find_flaws(const irisdex_templates *templates, uint8_t *flaws) {
    ix_shape shape;
    IX_TRY(ix_shape_of(templates, &shape));
    IX_REQUIRE(flaws || !templates->count);
    for (size_t i = 0; i < templates->count; i++) {
        ix_rows one = ix_template(templates, &shape, i);
        unsigned ones = 0, zeros = 0;
        for (size_t at = 0; at < shape.bytes && !(ones && zeros); at++) {
            unsigned mask = one.masks ? one.masks[at] : 0xFF;
            ones |= one.codes[at] & mask, zeros |= ~one.codes[at] & mask;
        }
        flaws[i] = ones && zeros ? USABLE : ones || zeros ? CONSTANT : MASKED;
    }
    return IRISDEX_OK;
}

const char *irisdex_flaw_message(uint8_t flaw) {
    return flaw == MASKED ? "almost fully masked" : flaw ? "nearly constant" : "usable";
}
