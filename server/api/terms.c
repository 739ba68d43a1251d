#include "server/api/terms.h"

#include <string.h>

#include "db/accounts.h"
#include "server/api/access.h"

static void add_in_order(struct account_set *set, int64_t id)
{
    int place = 0;

    while (place < set->count && set->ids[place] < id)
        place++;
    if (place < set->count && set->ids[place] == id)
        return;
    memmove(&set->ids[place + 1], &set->ids[place], (size_t)(set->count++ - place) * sizeof id);
    set->ids[place] = id;
}

bool terms_read_only(struct db *db, const json_t *json, struct account_set *only, struct error *err)
{
    struct account_row account;
    json_t *names = NULL, *name;
    size_t i;

    only->count = 0;
    if (json_has(json, "only") && !json_get_array(json, "only", BATCH_MAX_ACCOUNTS, &names, err))
        return false;
    json_array_foreach(names, i, name) {
        if (!json_is_string(name))
            return error_set(err, ERR_INVALID, "only[%zu] is %s, but must be an account's name", i,
                             json_brief(name).text);
        if (!db_account_named(db, json_string_value(name), &account, err))
            return err->code == ERR_NOT_FOUND && error_recode(err, ERR_INVALID);
        add_in_order(only, account.id);
    }
    return true;
}

bool terms_describe(struct db *db, const struct batch_row *batch, json_t *json, struct error *err)
{
    struct account_set only;
    char name[NAME_BYTES];

    if (!db_account_name(db, batch->account_id, name, err) ||
        !db_batch_accounts(db, batch->id, &only, err))
        return false;
    json_object_update_new(json,
                           json_pack("{so sb sb s[]}", "account", json_printable(name), "public",
                                     batch->is_public, "adaptive", batch->is_adaptive, "only"));
    for (int i = 0; i < only.count; i++) {
        if (!db_account_name(db, only.ids[i], name, err))
            return false;
        json_array_append_new(json_object_get(json, "only"), json_printable(name));
    }
    return true;
}

static bool are_same(const struct account_set *a, const struct account_set *b)
{
    return a->count == b->count && memcmp(a->ids, b->ids, (size_t)a->count * sizeof *a->ids) == 0;
}

static bool is_same_tolerance(struct tolerance a, struct tolerance b)
{
    return a.given == b.given && a.relative == b.relative && a.absolute == b.absolute;
}

/* What is asked for must be so. What is not is kept by an append, but must match in a repeat: apart
 * from being public, which may have been decided since. NULL if there is no difference. */
static const char *find_difference(const struct batch_row *ours, const struct account_set *our_only,
                                   const struct batch_row *theirs,
                                   const struct account_set *their_only)
{
    const bool keeps = ours->if_exists == IF_EXISTS_APPEND;

    if (ours->is_public && !theirs->is_public)
        return "is private; \"lull batch public\" changes that";
    if (ours->is_adaptive != theirs->is_adaptive && (ours->is_adaptive || !keeps))
        return theirs->is_adaptive ? "is adaptive" : "is not adaptive";
    if ((ours->tolerance.given || !keeps) && !is_same_tolerance(ours->tolerance, theirs->tolerance))
        return "has another tolerance";
    if (!are_same(our_only, their_only) && (our_only->count || !keeps))
        return !their_only->count ? "any account's hosts may run"
               : our_only->count  ? "is for other accounts' hosts"
                                  : "is for some accounts' hosts only";
    return NULL;
}

bool terms_check(struct db *db, const struct token_row *caller, const struct batch_row *submission,
                 const struct account_set *only, struct error *err)
{
    struct account_set their_only;
    struct batch_row target;

    if (submission->if_exists == IF_EXISTS_APPEND) {
        if (!access_find_own_batch(db, caller, submission->name, &target, err))
            return false;
    } else if (!db_batch_named(db, submission->name, &target, err)) {
        return err->code == ERR_NOT_FOUND;
    }
    if (!access_steers(caller, &target))
        return error_set(err, ERR_CONFLICT,
                         "another account has a batch called %s: choose another name",
                         submission->name);
    if (submission->if_exists == IF_EXISTS_REFUSE)
        return true;
    if (!db_batch_accounts(db, target.id, &their_only, err))
        return false;
    const char *difference = find_difference(submission, only, &target, &their_only);
    return !difference ||
           error_set(err, ERR_CONFLICT, "there is already a batch called %s, which %s", target.name,
                     difference);
}
