#include <string.h>
#include <strings.h>

#include "server/api/api.h"
#include "server/tokens.h"

#define ADMIN (1U << TOKEN_ADMIN)
#define HOST (1U << TOKEN_HOST)
#define ACCOUNT (1U << TOKEN_ACCOUNT)
#define STRANGER (1U << 31) /* with no token */
#define ANYONE (~0U)

const struct route api_routes[] = {
    /* method, path, who may call it, body limit, thread, handler, what takes a streamed body */
    {"POST", "/agent/sync", HOST, SYNC_MAX_BYTES, ON_CONNECTION, api_sync, NULL},
    {"GET", "/agent/wait", HOST, 0, ON_CONNECTION, api_wait, NULL},
    {"POST", "/agent/join", STRANGER | ACCOUNT, 4 * KIB, ON_WORKER, api_join, NULL},
    {"GET", "/agent/tasks/*/outputs/*/*", HOST, 0, ON_CONNECTION, api_upload_state, NULL},
    {"PUT", "/agent/tasks/*/outputs/*/*", HOST, FILE_MAX_BYTES, ON_FILE_WORKER, api_upload_finish,
     api_upload_prepare},
    {"POST", "/agent/tasks/*/outputs/*/*", HOST, 64 * KIB, ON_FILE_WORKER, api_upload_direct, NULL},
    {"GET", "/project", ANYONE, 0, ON_CONNECTION, api_project, NULL},
    {"GET", "/healthz", ANYONE, 0, ON_CONNECTION, api_health, NULL},
    {"GET", "/metrics", ADMIN, 0, ON_WORKER, api_metrics, NULL},
    {"GET", "/files/*", HOST | ADMIN, 0, ON_CONNECTION, api_file, NULL},
    {"GET", "/uploads/*", ADMIN, 0, ON_FILE_WORKER, api_upload_state, NULL},
    {"PUT", "/uploads/*", ADMIN, FILE_MAX_BYTES, ON_FILE_WORKER, api_upload_finish,
     api_upload_prepare},
    {"POST", "/uploads/*", ADMIN, 64 * KIB, ON_FILE_WORKER, api_upload_direct, NULL},
    {"POST", "/bundles", ADMIN, 4 * MANIFEST_MAX_BYTES, ON_WORKER, api_publish, NULL},
    {"GET", "/bundles/*/*", HOST | ADMIN, 0, ON_CONNECTION, api_bundle_part, NULL},
    {"GET", "/trust", ANYONE, 0, ON_CONNECTION, api_trust, NULL},
    {"POST", "/trust", ADMIN, 4 * MIB, ON_WORKER, api_trust_publish, NULL},
    {"GET", "/apps/*", ADMIN, 0, ON_CONNECTION, api_app, NULL},
    {"POST", "/submissions", ADMIN, 64 * KIB, ON_WORKER, api_submission_begin, NULL},
    {"POST", "/submissions/*/units", ADMIN, PIECE_MAX_BYTES, ON_WORKER, api_submission_add, NULL},
    {"POST", "/submissions/*/open", ADMIN, 4 * KIB, ON_WORKER, api_submission_open, NULL},
    {"GET", "/batches", ADMIN, 0, ON_WORKER, api_batches, NULL},
    {"GET", "/batches/*", ADMIN, 0, ON_WORKER, api_batch, NULL},
    {"POST", "/batches/*/pause", ADMIN, ROUTE_OPTIONAL_BODY, ON_WORKER, api_batch_pause, NULL},
    {"POST", "/batches/*/resume", ADMIN, ROUTE_OPTIONAL_BODY, ON_WORKER, api_batch_resume, NULL},
    {"POST", "/batches/*/cancel", ADMIN, ROUTE_OPTIONAL_BODY, ON_WORKER, api_batch_cancel, NULL},
    {"POST", "/batches/*/retry", ADMIN, ROUTE_OPTIONAL_BODY, ON_WORKER, api_batch_retry, NULL},
    {"POST", "/batches/*/delete", ADMIN, ROUTE_OPTIONAL_BODY, ON_WORKER, api_batch_delete, NULL},
    {"POST", "/batches/*/priority", ADMIN, 4 * KIB, ON_WORKER, api_batch_priority, NULL},
    {"GET", "/batches/*/results", ADMIN, 0, ON_CONNECTION, api_results, NULL},
    {"GET", "/batches/*/feed", ADMIN, 0, ON_CONNECTION, api_feed, NULL},
    {"GET", "/batches/*/units/*/files/*", ADMIN, 0, ON_CONNECTION, api_result_file, NULL},
    {0},
};

const char *const api_root_paths[] = {"/healthz", "/metrics", NULL};

bool api_admit(struct request *request, struct error *err)
{
    const char *header = request_header(request, "Authorization"), *scheme = "Bearer ";
    struct db *db;

    if (!header && request->route->callers & STRANGER)
        return true;
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return error_set(err, ERR_NO_LOGIN,
                         "this needs a token, as \"Authorization: Bearer TOKEN\"; a project's "
                         "admin.link holds one");
    if (!server_reader(request->server, &db, err) ||
        !token_check(db, header + strlen(scheme), &request->caller, err))
        return false;
    request->has_caller = true;
    return request->route->callers >> request->caller.role & 1 ||
           error_set(err, ERR_FORBIDDEN, "a token with the role %s may not do this",
                     token_role_names[request->caller.role]);
}
