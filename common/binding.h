/* The part of manifest_parse that reads "kernels" and "symbols", and holds each argument in the
 * plan to the type that the code takes there. It gives the arguments their types and places. */
#pragma once

#include "common/manifest.h"

bool binding_read(const json_t *json, struct manifest *manifest, struct error *err);
