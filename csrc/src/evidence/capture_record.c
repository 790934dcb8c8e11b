#include "evidence/capture_record.h"

#define STEPS_PER_PIXEL 4.0
#define STEPS_PER_UNIT 2000.0
#define CHECKSUM 0x1D15

/* The record starts with these numbers of 16 bits. */
enum {
    PUPIL = 0,
    IRIS = 3,
    OCTAVE_AND_TURN = 6,
    INNER_CONTRAST,
    OUTER_CONTRAST,
    OUTER_EVENNESS,
    BALANCE, /* brings the sum of them all to CHECKSUM */
    NUMBERS
};

enum { FIRST_BYTE = 40 * 256 / 8, FINGERPRINT_BYTES = 46, SCENE_BYTES = 32 };

/* A centre may lie just outside the image, and so be slightly negative. */
static double coordinate(uint16_t number) {
    return (number > UINT16_MAX - 1024 ? number - 65536.0 : number) / STEPS_PER_PIXEL;
}

static ix_circle circle_of(const uint16_t numbers[3]) {
    double radius = numbers[2] / STEPS_PER_PIXEL;
    return (ix_circle){coordinate(numbers[0]), coordinate(numbers[1]), radius};
}

bool ix_read_capture_record(ix_encoder encoder, const uint8_t *code, ix_capture_record *out) {
    if (encoder != IX_PHASE_2) return false;
    const uint8_t *scrambled = code + FIRST_BYTE, *hashes = scrambled + 2 * NUMBERS;
    uint16_t numbers[NUMBERS], sum = 0;
    for (unsigned i = 0; i < NUMBERS; i++) {
        unsigned low = scrambled[2 * i] ^ hashes[2 * i];
        unsigned high = scrambled[2 * i + 1] ^ hashes[2 * i + 1];
        numbers[i] = (uint16_t)(256 * high + low);
        sum += numbers[i];
    }
    *out = (ix_capture_record){
        .pupil = circle_of(numbers + PUPIL),
        .iris = circle_of(numbers + IRIS),
        .turn = numbers[OCTAVE_AND_TURN] % 256 / 256.0,
        .first_octave = numbers[OCTAVE_AND_TURN] / 256,
        .inner_contrast = numbers[INNER_CONTRAST] / STEPS_PER_UNIT,
        .outer_contrast = numbers[OUTER_CONTRAST] / STEPS_PER_UNIT,
        .outer_evenness = numbers[OUTER_EVENNESS] / STEPS_PER_UNIT,
        .hashes = hashes,
    };
    return sum == CHECKSUM && out->pupil.radius < out->iris.radius;
}

static double correlation(const uint8_t *one, const uint8_t *other, unsigned bytes) {
    unsigned differing = 0;
    for (unsigned i = 0; i < bytes; i++) differing += ix_ones(one[i] ^ other[i]);
    return 1 - 2.0 * differing / (8 * bytes);
}

static const uint8_t *fingerprint(const ix_capture_record *record, int octave) {
    int at = octave - record->first_octave;
    return at >= 0 && at < IX_OCTAVES ? record->hashes + at * FINGERPRINT_BYTES : NULL;
}

double ix_fingerprint_correlation(const ix_capture_record *one, const ix_capture_record *other,
                                  int octave) {
    const uint8_t *first = fingerprint(one, octave), *second = fingerprint(other, octave);
    return first && second ? correlation(first, second, FINGERPRINT_BYTES) : 0;
}

double ix_scene_correlation(const ix_capture_record *one, const ix_capture_record *other) {
    unsigned start = IX_OCTAVES * FINGERPRINT_BYTES;
    return correlation(one->hashes + start, other->hashes + start, SCENE_BYTES);
}
