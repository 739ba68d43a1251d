#include <string.h>
#include <strings.h>

#include "common/clock.h"
#include "server/api/api.h"
#include "server/tokens.h"

#define STRANGER (1U << TOKEN_NONE)
#define ADMIN (1U << TOKEN_ADMIN)
#define SUBMITTER (1U << TOKEN_SUBMITTER)
#define READER (1U << TOKEN_READER)
#define MONITOR (1U << TOKEN_MONITOR)
#define INVITE (1U << TOKEN_INVITE)
#define ACCOUNT (1U << TOKEN_ACCOUNT)
#define HOST (1U << TOKEN_HOST)
#define ANYONE (STRANGER | ADMIN | SUBMITTER | READER | MONITOR | INVITE | ACCOUNT | HOST)
/* Whatever an admin or a submitter calls is audited, unless it is a GET or has this mark. That is
 * for the many steps that change nothing until an audited one follows. */
#define UNAUDITED (1U << 31)

const struct route api_routes[] = {
    /* method, path, who may call it, body limit, thread, handler, what takes a streamed body */
    {"POST", "/agent/sync", HOST, SYNC_MAX_BYTES, ON_CONNECTION, api_sync, NULL},
    {"GET", "/agent/wait", HOST, 0, ON_CONNECTION, api_wait, NULL},
    {"POST", "/agent/join", STRANGER | INVITE | ACCOUNT, 4 * KIB, ON_WORKER, api_join, NULL},
    {"GET", "/agent/tasks/*/outputs/*/*", HOST, 0, ON_CONNECTION, api_upload_state, NULL},
    {"PUT", "/agent/tasks/*/outputs/*/*", HOST, FILE_MAX_BYTES, ON_FILE_WORKER, api_upload_finish,
     api_upload_prepare},
    {"POST", "/agent/tasks/*/outputs/*/*", HOST, 64 * KIB, ON_FILE_WORKER, api_upload_direct, NULL},
    {"GET", "/project", ANYONE, 0, ON_READER, api_project, NULL},
    {"GET", "/stats", ANYONE, 0, ON_READER, api_stats, NULL},
    {"GET", "/stats/history", ANYONE, 0, ON_READER, api_stats_history, NULL},
    {"GET", "/leaderboard", ANYONE, 0, ON_READER, api_leaderboard, NULL},
    {"GET", "/accounts/*", ANYONE, 0, ON_READER, api_account, NULL},
    {"GET", "/healthz", ANYONE, 0, ON_CONNECTION, api_health, NULL},
    {"GET", "/metrics", ADMIN | MONITOR, 0, ON_WORKER, api_metrics, NULL},
    {"GET", "/files/*", HOST | ADMIN | SUBMITTER, 0, ON_CONNECTION, api_file, NULL},
    {"GET", "/uploads/*", ADMIN | SUBMITTER, 0, ON_FILE_WORKER, api_upload_state, NULL},
    {"PUT", "/uploads/*", ADMIN | SUBMITTER | UNAUDITED, FILE_MAX_BYTES, ON_FILE_WORKER,
     api_upload_finish, api_upload_prepare},
    {"POST", "/uploads/*", ADMIN | SUBMITTER | UNAUDITED, 64 * KIB, ON_FILE_WORKER,
     api_upload_direct, NULL},
    {"POST", "/bundles", ADMIN | SUBMITTER, 4 * MANIFEST_MAX_BYTES, ON_WORKER, api_publish_own,
     NULL},
    {"GET", "/bundles/*/*", HOST | ADMIN | SUBMITTER | READER, 0, ON_CONNECTION, api_bundle_part,
     NULL},
    {"GET", "/trust", ANYONE, 0, ON_CONNECTION, api_trust, NULL},
    {"POST", "/trust", ADMIN, 4 * MIB, ON_WORKER, api_trust_publish, NULL},
    {"GET", "/apps", ADMIN | SUBMITTER | READER, 0, ON_READER, api_apps, NULL},
    {"GET", "/apps/*", ADMIN | SUBMITTER | READER, 0, ON_CONNECTION, api_app, NULL},
    {"POST", "/submissions", ADMIN | SUBMITTER | UNAUDITED, 64 * KIB, ON_WORKER,
     api_submission_begin, NULL},
    {"POST", "/submissions/*/units", ADMIN | SUBMITTER | UNAUDITED, PIECE_MAX_BYTES, ON_WORKER,
     api_submission_add, NULL},
    {"POST", "/submissions/*/open", ADMIN | SUBMITTER, 4 * KIB, ON_WORKER, api_submission_open,
     NULL},
    {"GET", "/batches", ANYONE, 0, ON_READER, api_batches, NULL},
    {"GET", "/batches/*", ANYONE, 0, ON_READER, api_batch, NULL},
    {"POST", "/batches/*/pause", ADMIN | SUBMITTER, ROUTE_OPTIONAL_BODY, ON_WORKER, api_batch_pause,
     NULL},
    {"POST", "/batches/*/resume", ADMIN | SUBMITTER, ROUTE_OPTIONAL_BODY, ON_WORKER,
     api_batch_resume, NULL},
    {"POST", "/batches/*/cancel", ADMIN | SUBMITTER, ROUTE_OPTIONAL_BODY, ON_WORKER,
     api_batch_cancel, NULL},
    {"POST", "/batches/*/retry", ADMIN | SUBMITTER, ROUTE_OPTIONAL_BODY, ON_WORKER, api_batch_retry,
     NULL},
    {"POST", "/batches/*/delete", ADMIN | SUBMITTER, ROUTE_OPTIONAL_BODY, ON_WORKER,
     api_batch_delete, NULL},
    {"POST", "/batches/*/priority", ADMIN | SUBMITTER, 4 * KIB, ON_WORKER, api_batch_priority,
     NULL},
    {"POST", "/batches/*/public", ADMIN | SUBMITTER, ROUTE_OPTIONAL_BODY, ON_WORKER,
     api_batch_public, NULL},
    {"POST", "/batches/*/private", ADMIN | SUBMITTER, ROUTE_OPTIONAL_BODY, ON_WORKER,
     api_batch_private, NULL},
    {"GET", "/batches/*/results", ANYONE, 0, ON_READER, api_results, NULL},
    {"GET", "/batches/*/feed", ANYONE, 0, ON_READER, api_feed, NULL},
    {"GET", "/batches/*/bundle/*", ANYONE, 0, ON_CONNECTION, api_batch_bundle, NULL},
    {"GET", "/batches/*/units", ANYONE, 0, ON_READER, api_units, NULL},
    {"GET", "/batches/*/units/*", ANYONE, 0, ON_READER, api_unit, NULL},
    {"GET", "/batches/*/units/*/files/*", ANYONE, 0, ON_CONNECTION, api_result_file, NULL},
    {"GET", "/batches/*/log", ADMIN | SUBMITTER, 0, ON_CONNECTION, api_log, NULL},
    {"POST", "/targets", ADMIN | SUBMITTER | UNAUDITED, 4 * KIB, ON_WORKER, api_target, NULL},
    {"GET", "/hosts", ADMIN, 0, ON_READER, api_hosts, NULL},
    {"GET", "/hosts/*", ADMIN, 0, ON_READER, api_host, NULL},
    {"POST", "/hosts/*/referee", ADMIN, ROUTE_OPTIONAL_BODY, ON_WORKER, api_host_referee, NULL},
    {"POST", "/hosts/*/unreferee", ADMIN, ROUTE_OPTIONAL_BODY, ON_WORKER, api_host_unreferee, NULL},
    {"POST", "/hosts/*/pardon", ADMIN, ROUTE_OPTIONAL_BODY, ON_WORKER, api_host_pardon, NULL},
    {"GET", "/bars", ADMIN, 0, ON_READER, api_bars, NULL},
    {"POST", "/bars", ADMIN, 4 * KIB, ON_WORKER, api_bar_add, NULL},
    {"POST", "/bars/*/lift", ADMIN, ROUTE_OPTIONAL_BODY, ON_WORKER, api_bar_lift, NULL},
    {"GET", "/tokens", ADMIN | SUBMITTER, 0, ON_READER, api_tokens, NULL},
    {"POST", "/tokens", ADMIN | SUBMITTER, 4 * KIB, ON_WORKER, api_token_create, NULL},
    {"POST", "/tokens/*/revoke", ADMIN | SUBMITTER, ROUTE_OPTIONAL_BODY, ON_WORKER,
     api_token_revoke, NULL},
    {"POST", "/tokens/revoke", ADMIN, 4 * KIB, ON_WORKER, api_tokens_revoke, NULL},
    {"GET", "/audit", ADMIN, 0, ON_READER, api_audit, NULL},
    {0},
};

const char *const api_root_paths[] = {"/healthz", "/metrics", NULL};

/* Only a bad token is counted or held back, so a good one is not locked out by its neighbours. */
static bool count_failure(struct request *request, struct error *err)
{
    const struct pace pace = {request->server->config.failed_logins_per_minute, 60};

    if (request_take_ration(request, RATION_FAILED_LOGINS, pace,
                            address_holder_key(&request->address)))
        return false;
    error_append(err, ", and this address is past the server's limit of %s a minute",
                 word_count(pace.count, "bad token").text);
    return error_recode(err, ERR_BUSY);
}

static bool identify(struct request *request, const char *token, struct error *err)
{
    const struct hash hash = hash_bytes(token, strlen(token));
    struct token_row caller;
    struct db *db;

    if (!server_reader(request->server, &db, err))
        return false;
    if (!token_check(db, &hash, clock_wall_ms(), &caller, err))
        return err->code == ERR_NO_LOGIN && !request->has_caller && count_failure(request, err);
    request->caller = caller;
    request->has_caller = true;
    return true;
}

static bool is_audited(const struct route *route, enum token_role role)
{
    return 1U << role & (ADMIN | SUBMITTER) && !(route->callers & UNAUDITED) &&
           !text_equal(route->method, "GET");
}

bool api_admit(struct request *request, struct error *err)
{
    const char *header = request_header(request, "Authorization"), *scheme = "Bearer ";

    if (!header && request->route->callers & STRANGER)
        return true;
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return error_set(err, ERR_NO_LOGIN,
                         "this needs a token, as \"Authorization: Bearer TOKEN\"; a project's "
                         "admin.link holds one");
    if (!identify(request, header + strlen(scheme), err))
        return false;
    if (is_audited(request->route, request->caller.role))
        request->wrapper = api_run_audited;
    return request->route->callers >> request->caller.role & 1 ||
           error_set(err, ERR_FORBIDDEN, "a token with the role %s may not do this",
                     token_role_names[request->caller.role]);
}
