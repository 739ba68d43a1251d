#include "workunits/checker.h"

struct trial checker_trial(const struct checker *checker, const struct probe_orders *orders)
{
    return (struct trial){checker->subject, checker->options->runner, .title = checker->title,
                          .patience_ms = checker->patience_ms, .probe = orders};
}

bool checker_run(struct trial *trial, struct variation variation, json_t *verdict, bool *has_run,
                 struct error *err)
{
    *has_run = trial_run(trial, err);
    if (*has_run || (err->code != ERR_UNIT && err->code != ERR_BUSY))
        return *has_run;
    verdict_find(verdict, NULL, variation.advice, "%s, %s", variation.circumstance, err->message);
    return true;
}

bool checker_compare(const struct checker *checker, const struct trial *trial,
                     struct variation variation, json_t *verdict, struct error *err)
{
    const struct app *app = checker->app;
    struct difference difference = {0};
    bool ok = true;

    for (int place = 0; ok && place < app->output_count; place++) {
        for (int copy = 0; ok && copy < trial->outcome_count; copy++) {
            ok = outcome_compare(app, place, &checker->baseline.outcomes[0], &trial->outcomes[copy],
                                 &difference, err);
            if (!ok || !difference.text.size)
                continue;
            verdict_find_difference(verdict, app->buffers[app->outputs[place]].name,
                                    variation.advice, variation.circumstance, &difference);
            break;
        }
    }
    text_free(&difference.text);
    return ok;
}

bool checker_try(const struct checker *checker, struct trial *trial, struct variation variation,
                 json_t *verdict, struct error *err)
{
    bool has_run;
    const bool ok = checker_run(trial, variation, verdict, &has_run, err) &&
                    (!has_run || checker_compare(checker, trial, variation, verdict, err));

    trial_free(trial);
    return ok;
}
