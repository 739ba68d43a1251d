#include "agent/work/tally.h"

#include "agent/formats.h"
#include "common/file.h"
#include "common/protocol.h"

struct tally tally_read(const char *project_folder)
{
    struct error unused;
    struct tally tally;
    json_t *json = NULL;
    const bool ok =
        json_read_file(path_join(project_folder, TALLY_FILE).text, 64 * KIB, &json, &unused) &&
        json_get_integer(json, "tasks", 0, ID_MAX, &tally.task_count, &unused) &&
        json_get_integer(json, "run_ms", 0, ID_MAX, &tally.run_ms, &unused);

    tally.account_id = json_integer_at(json, "account_id");
    json_decref(json);
    return ok ? tally : (struct tally){0};
}

bool tally_write(const char *project_folder, const struct tally *tally, struct error *err)
{
    json_t *json =
        json_pack("{si sI sI sI}", "format", TALLY_FORMAT, "tasks", (json_int_t)tally->task_count,
                  "run_ms", (json_int_t)tally->run_ms, "account_id", (json_int_t)tally->account_id);
    const bool ok = json_write_file(path_join(project_folder, TALLY_FILE).text, json, 0600, err);

    json_decref(json);
    return ok;
}
