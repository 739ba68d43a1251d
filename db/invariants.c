#include "db/invariants.h"

#include "db/query.h"

#define MOST_SHOWN 10

/* A job leaves a batch's counts ahead of its rows, until it is done. */
#define SETTLED_BATCH "batch.opened_ms IS NOT NULL AND batch.id NOT IN (SELECT batch_id FROM job) "
#define UNITS_OF_BATCH "FROM unit WHERE id > batch.id << 32 AND id < (batch.id + 1) << 32 "
#define UNITS_AND_BATCHES "FROM unit CROSS JOIN batch ON batch.id = unit.id >> 32 WHERE "
#define UNIT_NAME "'unit ' || (unit.id & 0xffffffff) || ' of batch ' || batch.name || "
#define TASKS_OF_UNIT "FROM task WHERE task.unit_id = unit.id "

/* Each gives a sentence for every breach. */
static const char *const rules[] = {
    "SELECT format('batch %s counts %d units, which is not how many it has', name, unit_count) "
    "FROM batch WHERE " SETTLED_BATCH "AND unit_count != (SELECT count(*) " UNITS_OF_BATCH ")",

    "SELECT format('batch %s counts %d valid units, which is not how many it has', name, "
    "valid_count) FROM batch WHERE opened_ms IS NOT NULL AND valid_count != "
    "(SELECT count(*) " UNITS_OF_BATCH "AND state = 'valid')",

    "SELECT format('batch %s counts %d failed units, which is not how many it has', name, "
    "failed_count) FROM batch WHERE " SETTLED_BATCH "AND failed_count != "
    "(SELECT count(*) " UNITS_OF_BATCH "AND state = 'failed')",

    "SELECT format('batch %s counts %d leased tasks, which is not how many it has', name, "
    "leased_count) FROM batch WHERE opened_ms IS NOT NULL AND leased_count != (SELECT count(*) "
    "FROM task WHERE unit_id > batch.id << 32 AND unit_id < (batch.id + 1) << 32 "
    "AND state = 'leased')",

    "SELECT format('batch %s is %s, with %d of its units undecided', name, state, unit_count - "
    "valid_count - failed_count) FROM batch WHERE opened_ms IS NOT NULL AND state != 'cancelled' "
    "AND (state = 'done') != (valid_count + failed_count = unit_count)",

    "SELECT format('the feed of batch %s does not have its %d events', name, last_seq) FROM batch "
    "WHERE opened_ms IS NOT NULL AND (last_seq, last_seq) != "
    "(SELECT count(*), coalesce(max(seq), 0) FROM feed WHERE batch_id = batch.id)",

    "SELECT format('the feed of batch %s does not have one event for each valid unit', name) "
    "FROM batch WHERE opened_ms IS NOT NULL AND valid_count != "
    "(SELECT total(event = 'valid') - total(event = 'withdrawn') FROM feed "
    "WHERE batch_id = batch.id)",

    "SELECT format('a queue of batch %s is not as long as it is counted', name) FROM lane "
    "CROSS JOIN batch ON batch.id = batch_id WHERE " SETTLED_BATCH "AND "
    "(fresh_count, begun_wanted) != (SELECT count(*) FILTER (WHERE position > 1 << 62), "
    "total(wanted) FILTER (WHERE position < 1 << 62) FROM unit "
    "WHERE lane_id = lane.id AND position IS NOT NULL)",

    "SELECT " UNIT_NAME "' is ' || unit.state || ', which its place in the queue does not "
    "fit' " UNITS_AND_BATCHES "opened_ms IS NOT NULL AND (unit.state = 'open') != (position IS NOT "
    "NULL) OR (wanted > 0) != coalesce(position > 0, 0)",

    "SELECT " UNIT_NAME
    "' is open, but neither wants a task nor waits for one' " UNITS_AND_BATCHES SETTLED_BATCH
    "AND unit.state = 'open' AND wanted = 0 AND position >> 60 != -2 AND "
    "unit.id NOT IN (SELECT unit_id FROM summons) AND NOT EXISTS (SELECT 1 " TASKS_OF_UNIT
    "AND (state = 'leased' OR EXISTS (SELECT 1 FROM comparison WHERE first_id = task.id AND "
    "difference IS NULL)))",

    "SELECT " UNIT_NAME "' is ' || unit.state || ', but has a leased task' " UNITS_AND_BATCHES
    "opened_ms IS NOT NULL AND unit.state != 'open' AND "
    "EXISTS (SELECT 1 " TASKS_OF_UNIT "AND state = 'leased')",

    "SELECT " UNIT_NAME "' and its summons do not fit' " UNITS_AND_BATCHES
    "(marks & 2 > 0) != (unit.id IN (SELECT unit_id FROM summons)) OR "
    "marks & 2 AND unit.state != 'open'",

    "SELECT " UNIT_NAME "' is valid without a quorum of accounts that agree' " UNITS_AND_BATCHES
    "opened_ms IS NOT NULL AND unit.state = 'valid' AND "
    "quorum > (SELECT count(DISTINCT account_id) " TASKS_OF_UNIT "AND state = 'agreed') AND "
    "NOT EXISTS (SELECT 1 FROM feed WHERE batch_id = batch.id AND feed.seq = unit.seq AND "
    "(method = 1 AND is_adaptive OR method = 4))",

    "SELECT " UNIT_NAME "' is ' || unit.state || ', but has a task that agreed' " UNITS_AND_BATCHES
    "unit.state != 'valid' AND EXISTS (SELECT 1 " TASKS_OF_UNIT "AND state = 'agreed')",

    "SELECT " UNIT_NAME "' is valid, but the feed has no result for it' " UNITS_AND_BATCHES
    "opened_ms IS NOT NULL AND unit.state = 'valid' AND NOT EXISTS (SELECT 1 FROM feed CROSS JOIN "
    "task ON task.id = task_id WHERE batch_id = batch.id AND feed.seq = unit.seq AND "
    "feed.unit_id = unit.id AND task.unit_id = unit.id AND task.state = 'agreed' AND "
    "outputs IS NOT NULL)",

    "SELECT format('task %d is leased to a host that is offline', task.id) FROM task CROSS JOIN "
    "host ON host.id = host_id WHERE state = 'leased' AND lease_end_clock IS NULL",

    "SELECT format('task %d has an id that may be given out again', id) FROM task "
    "WHERE id > (SELECT last_stamp FROM project)",

    "SELECT format('task %d was outvoted, but its unit is not listed as disputed', id) FROM task "
    "WHERE state = 'disagreed' AND unit_id NOT IN (SELECT unit_id FROM dispute)",

    "SELECT format('host %d is counted as online, but is not', id) FROM host "
    "WHERE is_online AND (lease_end_clock IS NULL OR is_revoked)",

    "SELECT format('host %d is marked as revoked, but has a token', id) FROM host "
    "WHERE is_revoked AND EXISTS (SELECT 1 FROM token WHERE host_id = host.id)",

    "SELECT 'the totals of volunteers, hosts and devices are not what the fleet has' FROM project "
    "WHERE (volunteers, hosts, hosts_online) != (SELECT count(DISTINCT account_id), count(*), "
    "total(is_online) FROM host) OR "
    "(devices, devices_online) != (SELECT total(devices), total(devices_online) FROM model)",

    "SELECT format('the count of the model %s is not what the fleet has', name) FROM ("
    "SELECT kind, name, devices, devices_online FROM model UNION ALL "
    "SELECT kind, model, -1, -is_online FROM device CROSS JOIN host ON host.id = host_id "
    "WHERE is_present) GROUP BY kind, name HAVING sum(devices) != 0 OR sum(devices_online) != 0",

    "SELECT 'the totals of credit and valid units are not what accounts and batches have' "
    "FROM project WHERE credit != (SELECT coalesce(sum(credit), 0) FROM account) OR "
    "valid_count < (SELECT total(valid_count) FROM batch)",

    "SELECT format('the part of account %d in batch %s is not what its tasks show', "
    "part.account_id, name) FROM (SELECT account_id, batch_id, agreed_count FROM contribution "
    "UNION ALL SELECT account_id, unit_id >> 32, -1 FROM task WHERE state = 'agreed') AS part "
    "CROSS JOIN batch ON batch.id = batch_id WHERE opened_ms IS NOT NULL "
    "GROUP BY part.account_id, batch_id HAVING sum(agreed_count) != 0",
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
