#include "agent/orders.h"

#include <strings.h>

#include "agent/formats.h"
#include "agent/os/control.h"
#include "agent/os/owner.h"
#include "agent/service.h"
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

static json_t *membership_with_id(const struct membership *membership)
{
    json_t *json = membership_to_json(membership);

    json_object_set_new(json, "project", json_string(membership->id));
    return json;
}

bool orders_list_memberships(const char *folder, json_t **reply, struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    int count;

    if (!memberships_read_present(folder, joined, &count, err))
        return false;
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, membership_with_id(&joined[i]));
    *reply = json_pack("{so}", "memberships", list);
    return true;
}

bool orders_join(const char *folder, const json_t *request, struct error *err)
{
    const char *id = json_string_at(request, "project");
    struct membership membership = {0};

    return (!id[0] || find_membership(folder, id, &membership, err)) &&
           membership_from_json(request, &membership, err) &&
           membership_write(folder, &membership, err);
}

bool orders_pause_folder(const char *folder, const json_t *request, struct error *err)
{
    struct pauses pauses;

    pauses_read(folder, &pauses);
    return orders_change_pauses(&pauses, request, true, err) && pauses_write(folder, &pauses, err);
}

static bool carry_out(const char *folder, const json_t *request, struct error *err)
{
    const char *command = json_string_at(request, "command");
    struct membership membership;

    if (owner_is_another(folder))
        return service_advise_sudo(folder, err);
    if (!folder_become_owner(folder, err) || !folder_prepare(folder, err))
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
    return orders_pause_folder(folder, request, err);
}

bool orders_send(const char *folder, json_t *request, bool *was_running, struct error *err)
{
    json_t *reply;

    *was_running = control_ask(folder, json_incref(request), &reply, err);
    const bool was_absent = !*was_running && err->code == ERR_NOT_FOUND;
    const bool ok = *was_running || (was_absent && carry_out(folder, request, err));
    if (!ok && err->code == ERR_FORBIDDEN && !was_absent)
        service_advise_sudo(folder, err);
    json_decref(reply);
    json_decref(request);
    return ok;
}

bool orders_ask_status(const char *folder, json_t **status, struct error *err)
{
    return control_ask(folder, json_pack("{ss}", "command", "status"), status, err) ||
           (err->code == ERR_NOT_FOUND && describe_folder(folder, status, err));
}

/* For a folder that is closed to this user. */
static bool ask_as_owner(const char *folder, json_t *request, json_t **reply, struct error *err)
{
    return control_ask(folder, request, reply, err) ||
           ((err->code == ERR_FORBIDDEN || err->code == ERR_NOT_FOUND) &&
            service_advise_sudo(folder, err));
}

bool orders_ask_memberships(const char *folder, struct membership joined[AGENT_MAX_PROJECTS],
                            int *count, struct error *err)
{
    json_t *reply = NULL, *list = NULL;
    bool ok = (owner_is_another(folder)
                   ? ask_as_owner(folder, json_pack("{ss}", "command", "memberships"), &reply, err)
                   : folder_become_owner(folder, err) && formats_check(folder, err) &&
                         orders_list_memberships(folder, &reply, err)) &&
              json_get_array(reply, "memberships", AGENT_MAX_PROJECTS, &list, err);

    for (*count = 0; ok && (size_t)*count < json_array_size(list); ++*count) {
        const json_t *json = json_array_get(list, (size_t)*count);

        ok = json_get_text(json, "project", joined[*count].id, sizeof joined->id, err) &&
             membership_from_json(json, &joined[*count], err);
    }
    json_decref(reply);
    return ok;
}

bool orders_keep_membership(const char *folder, struct membership *membership, struct error *err)
{
    json_t *reply;

    if (!owner_is_another(folder))
        return membership_write(folder, membership, err);
    json_t *request = membership_with_id(membership);
    json_object_set_new(request, "command", json_string("join"));
    const bool ok = ask_as_owner(folder, request, &reply, err);
    json_decref(reply);
    return ok;
}
