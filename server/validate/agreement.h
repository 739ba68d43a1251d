/* Whether two reports of a unit agree. `difference` has no text if they do. `reals` is the batch's
 * tolerance, if it has one. */
#pragma once

#include "common/outputs.h"
#include "server/files/store.h"
#include "server/validate/quorum.h"

/* Decides from the reports alone where it can, which is quick. AGREEMENT_PENDING means that their
 * files must be read. */
enum agreement agreement_of_reports(const struct app *app, struct tolerance reals,
                                    const struct output *a, const struct output *b,
                                    struct difference *difference);
/* Compares all, reading those files in constant memory. ERR_BUSY if the store cannot be reached. */
bool agreement_of_files(struct store *store, const struct app *app, struct tolerance reals,
                        const struct output *a, const struct output *b,
                        struct difference *difference, struct error *err);
