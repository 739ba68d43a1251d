#include "agent/runner/place.h"

double place_fraction(const struct place *place)
{
    double done = 0, weight = 1;

    for (const struct frame *frame = place->frames; frame < place->frames + place->depth; frame++) {
        weight /= (double)(frame->end - frame->start);
        done += weight * (double)(frame->at - frame->start);
        weight *= (double)frame->length;
    }
    return done;
}

uint64_t place_dead_buffers(const struct place *place, const struct app *app)
{
    const struct frame *frame = place->depth ? &place->frames[place->depth - 1] : NULL;

    return frame && place->next == frame->step + 1 && frame->at > frame->start
               ? app->steps[frame->step].scratch
               : 0;
}

bool place_is_lean(const struct place *place, const struct app *app)
{
    uint64_t scratch = 0;

    for (int i = 0; i < place->depth; i++)
        scratch |= app->steps[place->frames[i].step].scratch;
    return !(scratch & ~place_dead_buffers(place, app));
}

static bool frame_is_sound(const struct frame *frame, const struct step *step)
{
    return value_integer_fits(frame->start) && value_integer_fits(frame->end) &&
           frame->start <= frame->at && frame->at < frame->end && frame->length >= 1 &&
           frame->length <= frame->end - frame->at && frame->multiple >= 1 && frame->longest >= 1 &&
           (step->kind == STEP_SPLIT || frame->length == 1);
}

/* `is_real` is read as a byte, since a bool that is neither 0 nor 1 may be taken for both. */
static bool slots_are_sound(const struct place *place)
{
    for (const struct value *slot = place->slots; slot < place->slots + APP_MAX_SLOTS; slot++)
        if (*(const unsigned char *)&slot->is_real > 1 || !value_integer_fits(slot->integer))
            return false;
    return true;
}

bool place_is_sound(const struct place *place, const struct app *app)
{
    int depth = 0;

    if (place->next < app->setup_count || place->next > app->step_count || place->depth < 0 ||
        place->depth > APP_MAX_LOOP_DEPTH)
        return false;
    /* Each loop around the next step has a frame. One that ends there may have, or be over. */
    for (int i = app->setup_count; i < place->next; i++) {
        const struct step *step = &app->steps[i];
        const bool has_frame = depth < place->depth && place->frames[depth].step == i;

        if ((step->kind != STEP_REPEAT && step->kind != STEP_SPLIT) || step->end < place->next)
            continue;
        if (has_frame ? !frame_is_sound(&place->frames[depth++], step) : step->end > place->next)
            return false;
        /* The loops within one that is over are over too. */
        if (!has_frame)
            break;
    }
    return depth == place->depth && slots_are_sound(place);
}
