/* The names of a unit's input files, which come back with its result. They follow the inputs in
 * its stored spec, so that a lease can leave them out: they are no business of a volunteer's. */
#pragma once

#include "common/unit.h"
#include "db/batches.h"

#define INPUT_NAMES_KEY "input_names"

/* Adds the names in a submitted unit, if it has any, to the spec that `specs` ends with. `columns`
 * is NULL unless the unit is a row. */
bool input_names_store(struct text *specs, const struct app *app, const json_t *unit,
                       const struct unit_columns *columns, struct error *err);
bool input_names_are_in(const char *spec);
/* Sets a bit for each buffer whose file has a name in the batch's first unit or in its last. */
bool input_names_of_batch(struct db *db, const struct batch_row *batch, const struct app *app,
                          uint64_t *named, struct error *err);
/* A copy of a spec with only what a host needs: without these names, and without labels. */
char *input_names_leave_out(struct arena *arena, const char *spec);
/* Moves each, in a parsed spec, to its input's "name", where it was submitted. */
void input_names_put_back(json_t *spec);
