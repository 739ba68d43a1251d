#include "db/invariants.h"

#include "db/query.h"

#define MOST_SHOWN 10

/* Each gives a sentence for every breach. */
static const char *const rules[] = {
    "SELECT format('batch %s counts %d valid units, which is not how many it has', name, "
    "valid_count) FROM batch WHERE opened_ms IS NOT NULL AND valid_count != (SELECT count(*) FROM "
    "unit WHERE id > batch.id << 32 AND id < (batch.id + 1) << 32 AND state = 'valid')",
};

bool db_check_invariants(struct db *db, breach_visitor *visit, void *context, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        struct rows rows = query(db, rules[i], NULL);

        for (int shown = 0; shown < MOST_SHOWN && rows_next(&rows); shown++)
            visit(context, rows_text(&rows));
        if (!rows_end(&rows, err))
            return false;
    }
    return true;
}
