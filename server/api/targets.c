/* Where `lull run` is asked to run: the account or host that a name means, and what it offers.
 * Volunteers choose their own names, so a name that could mean two people is refused. */
#include <string.h>

#include "db/runs.h"
#include "server/api/api.h"
#include "server/schedule/runs.h"

struct target {
    struct named_host host; /* its id is 0 for a whole account */
    json_t *devices;
    int online_count;
};

static bool refuse_several(const char *name, const struct account_row *account,
                           const struct named_host *hosts, int count, struct error *err)
{
    error_record(err, ERR_CONFLICT, "\"%.70s\" could mean several: choose one of", name);
    if (account->id)
        error_append(err, " \"%s/\",", account->name);
    for (int i = 0; i < count; i++)
        error_append(err, "%s \"%s/%s\"", i ? "," : "", hosts[i].account, hosts[i].name);
    return false;
}

static void choose_account(const struct account_row *account, struct named_host *target)
{
    *target = (struct named_host){.account_id = account->id};
    memcpy(target->account, account->name, sizeof target->account);
}

static bool find_account(struct db *db, const char *name, struct account_row *account,
                         struct error *err)
{
    if (db_account_named(db, name, account, err))
        return true;
    account->id = 0;
    return err->code == ERR_NOT_FOUND;
}

/* ACCOUNT/HOST, or ACCOUNT/ for any of its hosts. */
static bool find_in_account(struct db *db, const char *name, struct named_host *target,
                            struct error *err)
{
    const char *host = strrchr(name, '/') + 1;
    struct named_host hosts[HOSTS_MOST_NAMED];
    struct account_row account;
    int count;

    if (!db_account_named(db, word_printf("%.*s", (int)(host - 1 - name), name).text, &account,
                          err))
        return false;
    choose_account(&account, target);
    if (!host[0])
        return true;
    if (!db_hosts_named(db, host, account.id, hosts, &count, err))
        return false;
    if (!count)
        return error_set(err, ERR_NOT_FOUND, "%s has no host called \"%.70s\"", account.name, host);
    *target = hosts[0];
    return true;
}

static bool find_target(struct db *db, const char *name, struct named_host *target,
                        struct error *err)
{
    struct named_host hosts[HOSTS_MOST_NAMED];
    struct account_row account;
    int count;

    if (strchr(name, '/'))
        return find_in_account(db, name, target, err);
    if (!find_account(db, name, &account, err) || !db_hosts_named(db, name, 0, hosts, &count, err))
        return false;
    if (count > 1 || (count == 1 && account.id && hosts[0].account_id != account.id))
        return refuse_several(name, &account, hosts, count, err);
    if (account.id)
        choose_account(&account, target);
    else if (count)
        *target = hosts[0];
    return account.id || count ||
           error_set(err, ERR_NOT_FOUND, "there is no host or account called \"%.70s\"", name);
}

static void add_device(void *context, const struct sighting *sighting)
{
    struct target *target = context;

    if (target->host.id && sighting->host.id != target->host.id)
        return;
    target->online_count++;
    if (sighting->host.bundle_formats & FORMATS_PROGRAMS)
        json_array_append_new(target->devices, device_to_json(&sighting->device));
}

static bool check_offers(const struct target *target, const char *name, struct error *err)
{
    if (!target->online_count)
        return error_set(err, ERR_CONFLICT,
                         "%.130s is offline, or offers this project no device: \"lull-agent "
                         "status\" there says which",
                         name);
    return json_array_size(target->devices) ||
           error_set(err, ERR_CONFLICT,
                     "%.130s does not run programs. Its owner allows them with \"lull-agent join "
                     "LINK --allow programs\", and \"lull-agent doctor\" says whether the system "
                     "can confine them",
                     name);
}

bool api_target(struct request *request, struct error *err)
{
    struct target target = {.devices = json_array()};
    const char *name;
    struct db *db;
    const bool ok =
        json_get_string(request->json, "on", &name, err) &&
        server_reader(request->server, &db, err) && find_target(db, name, &target.host, err) &&
        db_devices_online_of(db, target.host.account_id, RUN_MOST_DEVICES, add_device, &target,
                             err) &&
        check_offers(&target, name, err) &&
        reply_json(request, 200,
                   json_pack("{so sI sO}", "account", json_printable(target.host.account), "host",
                             (json_int_t)target.host.id, "devices", target.devices));

    json_decref(target.devices);
    return ok;
}
