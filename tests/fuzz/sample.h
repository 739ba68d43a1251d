/* One bundle for the targets that need one, and the properties of any bundle's units and outputs.
 */
#pragma once

#include "common/manifest.h"
#include "common/outputs.h"

const struct text *sample_text(void);
const struct manifest *sample_manifest(void);
/* Its outputs take 24, 8 times n, and no bytes. */
struct unit sample_unit(int n);

/* Requires a unit that was accepted to be within the limits, and to be the same once stored. */
void check_unit(const struct app *app, const struct unit *unit);
/* The same for a unit's outputs. */
void check_outputs(const struct app *app, const struct unit *unit, const struct text *packed);
