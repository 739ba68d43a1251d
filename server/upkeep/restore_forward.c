/* What a restore does not take back: stamps, hosts and their conduct, and the trust file. */
#include <sodium.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "server/schedule/schedule.h"
#include "server/upkeep/restore.h"
#include "server/upkeep/rotation.h"
#include "server/upkeep/trust_carry.h"

/* How slow this machine's clock may be. The stamps have room for thousands of such leaps. */
#define LEAP_MS (INT64_C(30) * 86400000)

static void keep_newcomers(struct restore *restore)
{
    struct error damage;

    restore->knows_newcomers =
        db_carry_fleet(restore->former, restore->restored, &restore->newcomers, &damage);
    if (!restore->knows_newcomers)
        log_line("Not all of the newer hosts could be kept: %s.", damage.message);
    if (!db_carry_blame(restore->former, restore->restored, &damage))
        log_line("Not all bars, referees and catches since the backup could be kept: %s.",
                 damage.message);
}

/* The backup's TLS key may be one that a later trust file has retired. */
static void keep_pinned_key(const struct restore *restore, const struct trust_file *file)
{
    const char *names[] = {restore->config.tls_certificate, restore->config.tls_key};
    struct link present = {0};
    struct error unused;

    if (!rotation_find_pin(restore->folder, &restore->config, &present, &unused) ||
        !present.has_pin || !pins_have(&file->pins, &present.pin))
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (archive_is_part_name(names[i]))
            unlink(restore_in_draft(restore, names[i]).text);
}

/* Agents never go back to an older trust file, so neither does the server where it can help it. */
static bool keep_trust(struct restore *restore, struct error *err)
{
    struct trust_row backed_up;
    struct error damage;
    struct trust trust;

    if (!db_trust_latest(restore->restored, &backed_up, err))
        return false;
    restore->knows_latest_trust =
        restore->former && trust_carry(restore->former, restore->restored, &damage);
    if (restore->former && !restore->knows_latest_trust)
        log_line("Not all of the later trust files could be kept: %s.", damage.message);
    if (!db_trust_load(restore->restored, &trust, err))
        return false;
    restore->backup_serial = backed_up.serial;
    restore->serial = trust_serial(&trust);
    if (restore->serial > restore->backup_serial)
        keep_pinned_key(restore, trust.file);
    trust_free(&trust);
    return true;
}

/* Beyond all that the project can have given out since the backup, even where the folder is lost
 * and cannot say. The time gone by keeps two restores of one backup apart; where the clock has gone
 * back and does not give it, chance does. */
static int64_t choose_stamp(const struct restore *restore)
{
    const int64_t made_ms = restore->archive.made_ms, elapsed_ms = clock_wall_ms() - made_ms;
    const int64_t since_ms = elapsed_ms >= 0 ? elapsed_ms : randombytes_uniform(LEAP_MS);
    const int64_t leapt = GREATER(restore->project.last_stamp, made_ms * STAMPS_PER_MS) +
                          (since_ms + LEAP_MS) * STAMPS_PER_MS;

    return GREATER(leapt, restore->former_project.last_stamp);
}

bool restore_bring_forward(struct restore *restore, struct error *err)
{
    struct db *db = restore->restored;

    if (!db_begin(db, err) || !db_project_get(db, &restore->project, err) ||
        !db_project_advance(db, restore->project.now_clock, choose_stamp(restore), err))
        return false;
    if (restore->former)
        keep_newcomers(restore);
    return keep_trust(restore, err) &&
           (!restore->former || restore_save_newer_files(restore, err)) && db_commit(db, err);
}
