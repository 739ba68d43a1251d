/* Takes the census that tells why batches wait. A request counts the hosts that were heard last,
 * which in most projects is all of them. If that is not enough to tell, the keeper counts the whole
 * fleet in steps, and later requests use that. */
#pragma once

#include "server/schedule/obstacle.h"

struct survey;

struct survey *survey_new(enum independence independence);
void survey_free(struct survey *survey);

/* `quick` starts as {0}, serves all the batches of one request, and ends with census_free. */
bool survey_find_obstacle(struct survey *survey, struct db *db, struct census *quick,
                          const struct batch_row *batch, const struct manifest *manifest,
                          struct obstacle *obstacle, struct error *err);
/* Only the keeper calls this. Sets *has_more if it should do so again at once. */
bool survey_step(struct survey *survey, struct db *db, bool *has_more, struct error *err);
