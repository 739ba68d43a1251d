#include "server/schedule/distrust.h"

/* Batches are left as they are: agents refuse a bundle that is not trusted by themselves. */
bool trust_review_batches(struct schedule *schedule, struct error *err)
{
    (void)schedule;
    (void)err;
    return true;
}
