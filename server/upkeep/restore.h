/* One run of `lull-server restore`, as its parts share it. */
#pragma once

#include "db/carry.h"
#include "server/upkeep/archive.h"
#include "server/upkeep/stored.h"

struct restore {
    const char *folder;
    bool keeps_settings, skips_damaged;
    struct text replaced; /* the names of the parts that the folder had otherwise */
    struct archive archive;
    struct path draft, aside;
    int archive_lock, folder_lock;
    struct config config; /* that the project will run with */
    struct db *restored;
    struct project_row project;
    struct store *store; /* during a walk */
    /* What the folder has now; NULL if that cannot be read. */
    struct db *former;
    struct project_row former_project;
    bool knows_newcomers, has_begun_swap;
    struct carried_hosts newcomers;
    bool knows_latest_trust;
    int64_t backup_serial, serial; /* of the backup's trust file, and of the one that results */
};

static inline struct path restore_in_draft(const struct restore *restore, const char *name)
{
    return path_join(restore->draft.text, name);
}

static inline bool restore_blame_backup(struct error *err)
{
    return error_prefix(err, "the backup is damaged");
}

/* restore_files.c. Each file that the restored database lists must be sound, in the backup or in
 * the store. */
bool restore_verify_files(struct restore *restore, struct error *err);
/* Gives the store those of them that it lacks, or has damaged. */
bool restore_put_files(struct restore *restore, struct error *err);
/* Copies aside the files that only the former database lists. */
bool restore_save_newer_files(struct restore *restore, struct error *err);

/* restore_forward.c. Gives the restored database what must not go back in time. */
bool restore_bring_forward(struct restore *restore, struct error *err);
