#include "agent/work/fit.h"

void fit_note_length(const struct fit *fit, struct lengths *lengths, const struct hash *bundle_id,
                     int64_t task_ms)
{
    int place = 0;

    if (!task_ms)
        return;
    while (place < FIT_BUNDLES && !hash_equal(&lengths->list[place].bundle_id, bundle_id))
        place++;
    if (place == FIT_BUNDLES) {
        place = lengths->next;
        lengths->next = (place + 1) % FIT_BUNDLES;
    } else if (!fit_admits(fit, lengths->list[place].task_ms)) {
        task_ms = GREATER(task_ms, lengths->list[place].task_ms);
    }
    lengths->list[place] = (struct length){*bundle_id, task_ms};
}

static int64_t spare_ms(const struct fit *fit)
{
    return fit->left_ms - fit->held_ms / fit->lanes;
}

bool fit_admits(const struct fit *fit, int64_t task_ms)
{
    return task_ms < spare_ms(fit);
}

int64_t fit_want_ms(const struct fit *fit, const struct lengths *lengths)
{
    int64_t longest_ms = 0;

    for (int i = 0; i < FIT_BUNDLES; i++)
        if (fit_admits(fit, lengths->list[i].task_ms))
            longest_ms = GREATER(longest_ms, lengths->list[i].task_ms);
    return GREATER(spare_ms(fit) - longest_ms, 0) * fit->lanes;
}
