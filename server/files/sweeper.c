#include "server/files/sweeper.h"

#include "common/clock.h"
#include "server/files/store.h"
#include "server/schedule/submission.h"

int64_t sweeper_interval_ms(const struct config *config)
{
    (void)config;
    return 3600000;
}

void sweeper_work(struct server *server)
{
    staged_remove_older(server->folder, clock_wall_ms() - GREATER(server->policy.deadline_ms,
                                                                  SUBMISSION_PATIENCE_MS));
}
