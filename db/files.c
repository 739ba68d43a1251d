#include "db/files.h"

#include "db/query.h"

#define IS_DUE                                                                                     \
    "loose.since_clock <= ?1 AND "                                                                 \
    "NOT EXISTS (SELECT 1 FROM batch WHERE state = 'filling' AND id <= loose.batch_id)"

bool db_file_following(struct db *db, struct file_ref *file, struct error *err)
{
    const struct hash after = file->sha256;
    struct rows rows =
        query(db, "SELECT sha256, size_bytes FROM file WHERE sha256 > ? ORDER BY sha256",
              WITH(HASH(&after)));

    if (rows_next(&rows)) {
        rows_fixed(&rows, &file->sha256, sizeof file->sha256);
        file->size_bytes = rows_int(&rows);
    }
    return rows_end_found(&rows, "file", err);
}

bool db_file_loosen(struct db *db, const struct hash *sha256, int64_t now_clock, struct error *err)
{
    return query_run(db,
                     "REPLACE INTO loose_file "
                     "VALUES (?, ?, (SELECT max(id) FROM batch WHERE state = 'filling'))",
                     WITH(HASH(sha256), INT(now_clock)), err);
}

bool db_files_due(struct db *db, int64_t before_clock, int most, struct hash *due, int *count,
                  struct error *err)
{
    struct rows rows = query(
        db,
        "SELECT sha256 FROM (SELECT * FROM loose_file ORDER BY since_clock LIMIT ?2) AS loose "
        "WHERE " IS_DUE,
        WITH(INT(before_clock), INT(most)));

    for (*count = 0; rows_next(&rows); ++*count)
        rows_fixed(&rows, &due[*count], sizeof *due);
    return rows_end(&rows, err);
}

bool db_file_condemn(struct db *db, const struct hash *sha256, int64_t before_clock,
                     bool *is_condemned, struct error *err)
{
    bool is_due, is_needed;

    *is_condemned = false;
    if (!query_exists(db, "SELECT 1 FROM loose_file AS loose WHERE sha256 = ?2 AND " IS_DUE,
                      WITH(INT(before_clock), HASH(sha256)), &is_due, err) ||
        !query_exists(db,
                      "SELECT 1 FROM unit_input WHERE sha256 = ?1 UNION ALL "
                      "SELECT 1 FROM task_file WHERE sha256 = ?1 UNION ALL "
                      "SELECT 1 FROM bundle_file WHERE sha256 = ?1",
                      WITH(HASH(sha256)), &is_needed, err))
        return false;
    if (!is_due)
        return true;
    *is_condemned = !is_needed;
    return is_needed ? db_file_forget(db, sha256, err)
                     : query_run(db, "DELETE FROM file WHERE sha256 = ?", WITH(HASH(sha256)), err);
}

bool db_file_forget(struct db *db, const struct hash *sha256, struct error *err)
{
    return query_run(db, "DELETE FROM loose_file WHERE sha256 = ?", WITH(HASH(sha256)), err);
}
