#include "agent/orders.h"

#include <strings.h>

#include "agent/os/control.h"
#include "agent/settings.h"
#include "agent/work/describe.h"
#include "common/clock.h"
#include "common/quantity.h"

bool orders_change_pauses(struct pauses *pauses, const json_t *request, bool is_owner,
                          struct error *err)
{
    const char *device_id = json_string_at(request, "device");
    int64_t duration_ms = PAUSE_ENDLESS;

    if (text_equal(json_string_at(request, "command"), "resume")) {
        if (device_id[0] && pauses_left_ms(pauses, "", clock_boot_ms()))
            return error_set(err, ERR_CONFLICT,
                             "every device is paused; resume them all, and then pause the others");
        pauses_end(pauses, device_id);
        return true;
    }
    return (!json_has(request, "duration_ms") ||
            json_get_integer(request, "duration_ms", 1, PAUSE_LONGEST_MS, &duration_ms, err)) &&
           pauses_add(pauses, device_id, duration_ms, is_owner, clock_boot_ms(), err);
}

static bool find_membership(const char *folder, const char *id, struct membership *found,
                            struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    int count;

    if (!memberships_read(folder, joined, &count, err))
        return false;
    for (int i = 0; i < count; i++) {
        if (text_equal(joined[i].id, id)) {
            *found = joined[i];
            return true;
        }
    }
    return error_set(err, ERR_INVALID, "that project has not been joined");
}

bool orders_set(const char *folder, const json_t *request, struct error *err)
{
    const char *name = json_string_at(request, "name"), *value = json_string_at(request, "value");
    struct membership membership;
    int64_t share = SHARE_DEFAULT;

    if (!json_has(request, "project"))
        return agent_settings_change(folder, json_string_at(request, "device"), name, value, err);
    if (!find_membership(folder, json_string_at(request, "project"), &membership, err) ||
        (strcasecmp(value, "default") != 0 &&
         !quantity_parse("share", value, 1, SHARE_MOST, &share, err)))
        return false;
    membership.share = (int)share;
    return membership_write(folder, &membership, err);
}

static bool carry_out(const char *folder, const json_t *request, struct error *err)
{
    const char *command = json_string_at(request, "command");
    struct membership membership;
    struct pauses pauses;

    if (!folder_prepare(folder, err))
        return false;
    if (text_equal(command, "set"))
        return orders_set(folder, request, err);
    if (text_equal(command, "leave")) {
        if (!find_membership(folder, json_string_at(request, "project"), &membership, err) ||
            !membership_remove(folder, &membership, err))
            return false;
        folder_remove(folder_of_project(folder, &membership).text);
        return true;
    }
    pauses_read(folder, &pauses);
    return orders_change_pauses(&pauses, request, true, err) && pauses_write(folder, &pauses, err);
}

bool orders_send(const char *folder, json_t *request, bool *was_running, struct error *err)
{
    json_t *reply;

    *was_running = control_ask(folder, json_incref(request), &reply, err);
    const bool ok = *was_running || (err->code == ERR_NOT_FOUND && carry_out(folder, request, err));
    json_decref(reply);
    json_decref(request);
    return ok;
}

bool orders_ask_status(const char *folder, json_t **status, struct error *err)
{
    return control_ask(folder, json_pack("{ss}", "command", "status"), status, err) ||
           (err->code == ERR_NOT_FOUND && describe_folder(folder, status, err));
}
