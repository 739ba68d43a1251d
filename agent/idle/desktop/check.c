/* lull-idle check: tries every source, and says of each that it works or why not. */
#include "agent/idle/desktop/commands.h"
#include "agent/idle/desktop/trial.h"
#include "common/json.h"

static json_t *describe(const struct source *source, struct trial *trial)
{
    struct error why;
    void *link;
    const bool works = trial_finish(trial, &link, &why);

    if (works)
        source->close(link);
    return json_pack("{ss sb so}", "name", source->name, "works", works, "detail",
                     json_printable(works ? source->mechanism : why.message));
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct trial *trials[SOURCE_COUNT];
    json_t *list = json_array(), *report = json_pack("{so}", "sources", list);
    bool any_works = false;

    for (int i = 0; i < SOURCE_COUNT; i++)
        trials[i] = trial_start(sources[i]);
    for (int i = 0; i < SOURCE_COUNT; i++) {
        json_t *entry = describe(sources[i], trials[i]);
        const bool works = json_is_true(json_object_get(entry, "works"));

        if (!flag_given(arguments, "json"))
            command_print("%-8s %s: %s", sources[i]->name, works ? "works" : "does not work",
                          json_string_at(entry, "detail"));
        json_array_append_new(list, entry);
        any_works |= works;
    }
    if (flag_given(arguments, "json"))
        json_print(report);
    json_decref(report);
    return any_works ||
           error_set(err, ERR_NOT_FOUND,
                     "no source works. Run this inside the desktop, as the user who is logged in.");
}

static const struct flag flags[] = {{"json", NULL, "print JSON", false}, {0}};

const struct command check_command = {
    "check", "", 0, 0, "Try each way to learn whether this desktop is in use", flags, run};
