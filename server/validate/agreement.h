/* Whether two reports of a unit agree. `difference` is left empty if they do. */
#pragma once

#include "common/outputs.h"
#include "server/validate/quorum.h"

/* Decides from the reports alone where it can, which is quick. AGREEMENT_PENDING means that their
 * files must be read. */
enum agreement agreement_of_reports(const struct app *app, const struct output *a,
                                    const struct output *b, struct text *difference);
/* Reads those files, from the store in `folder`, in constant memory. */
bool agreement_of_files(const char *folder, const struct app *app, const struct output *a,
                        const struct output *b, struct text *difference, struct error *err);
