/* What a template of irisdex-phase-2 remembers of its image, in its last rows.
 * src/irisdex/encoder/capture_record.py writes it, and docs/look-alikes.md has the layout. */
#ifndef IX_CAPTURE_RECORD_H
#define IX_CAPTURE_RECORD_H

#include "score/encoders.h"

enum { IX_OCTAVES = 3 };

/* In pixels. */
typedef struct {
    double x, y, radius;
} ix_circle;

typedef struct {
    ix_circle pupil, iris;
    double turn;      /* the angle in the image of the code's first column, in turns */
    int first_octave; /* the finest fingerprint is of the image halved so many times */
    double inner_contrast, outer_contrast, outer_evenness; /* see printed_lens.py */
    const uint8_t *hashes;                                 /* within the template */
} ix_capture_record;

/* False if the encoder writes none, or if the rows have been changed since. */
bool ix_read_capture_record(ix_encoder encoder, const uint8_t *code, ix_capture_record *out);

/* These give a correlation: the share of the hashes' bits that agree, less that of the others. */

/* Of the camera fingerprints at one octave; 0 unless both records have that octave. */
double ix_fingerprint_correlation(const ix_capture_record *one, const ix_capture_record *other,
                                  int octave);

/* Of what lies around the iris. */
double ix_scene_correlation(const ix_capture_record *one, const ix_capture_record *other);

#endif
