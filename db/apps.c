#include "db/apps.h"

#include "db/query.h"

bool db_app_after(struct db *db, const char *name, struct app_card *app, struct error *err)
{
    struct rows rows =
        query(db,
              "SELECT id, version, app, sha256, published_ms, distrust, "
              "json_extract(CAST(manifest AS TEXT), '$.app.description') FROM bundle WHERE app = "
              "(SELECT app FROM bundle WHERE app > ? AND run_ms IS NULL ORDER BY app LIMIT 1) "
              "ORDER BY version DESC LIMIT 1",
              WITH(TEXT(name)));

    if (rows_next(&rows)) {
        app->latest.id = rows_int(&rows);
        app->latest.version = rows_int(&rows);
        rows_copy_text(&rows, app->latest.app, sizeof app->latest.app);
        rows_fixed(&rows, &app->latest.sha256, sizeof app->latest.sha256);
        app->published_ms = rows_int(&rows);
        rows_copy_text(&rows, app->distrust, sizeof app->distrust);
        rows_copy_text(&rows, app->description, sizeof app->description);
    }
    return rows_end_found(&rows, "app", err);
}
