#include "agent/work/blame.h"

/* A fault of the unit's own comes again within one checkpoint's worth of work. */
#define CLEARED_AFTER_MS 5000
#define MOST_SETBACKS 3
#define MOST_SETBACKS_ONCE_BEGUN 12

void blame_note_progress(struct history *history, int64_t saved_ms)
{
    if (saved_ms > history->saved_ms)
        history->setbacks = 0;
    if (saved_ms > history->saved_ms + CLEARED_AFTER_MS) {
        history->strikes = history->faults = 0;
        history->runs_alone = false;
    }
}

/* It counts as a setback, so that a unit that itself upsets the device is not excused for ever. */
void blame_excuse(struct history *history)
{
    if (history->strikes && ++history->setbacks < MOST_SETBACKS_ONCE_BEGUN)
        history->strikes = history->faults = 0;
}

static enum remedy judge_suspect(struct history *history, const struct mishap *mishap)
{
    history->runs_alone = true;
    if (!mishap->was_alone)
        return REMEDY_RESUME;
    history->strikes++;
    if (mishap->kind == MISHAP_TOO_LONG)
        return history->strikes > 1 ? REMEDY_HAND_BACK : REMEDY_RESUME;
    if (history->faults++ == 0) {
        history->doubts_checkpoint = mishap->was_restored && !history->has_begun_again;
        return REMEDY_RESUME;
    }
    if (!history->doubts_checkpoint)
        return REMEDY_FAIL;
    /* It has only ever failed after a checkpoint, so that may be the cause. */
    *history = (struct history){.runs_alone = true, .has_begun_again = true};
    return REMEDY_BEGIN_AGAIN;
}

enum remedy blame_judge(struct history *history, const struct mishap *mishap)
{
    blame_note_progress(history, mishap->saved_ms);
    history->saved_ms = mishap->saved_ms;
    if (mishap->kind != MISHAP_HOST)
        return judge_suspect(history, mishap);
    return ++history->setbacks < (mishap->saved_ms ? MOST_SETBACKS_ONCE_BEGUN : MOST_SETBACKS)
               ? REMEDY_RESUME
               : REMEDY_HAND_BACK;
}
