/* The routes under /api/v1, and their handlers. web/openapi.json describes each. */
#pragma once

#include "server/http/transport.h"
#include "server/server.h"

#define PAGE_USUAL_ROWS 100
#define PAGE_MAX_ROWS 1000

extern const struct route api_routes[];
extern const char *const api_root_paths[];
/* Checks the bearer token against the route's callers, and sees that an action is audited. */
request_handler api_admit;

/* project.c */
request_handler api_project;
/* The project's link with that token, which may be empty; or null, if join.link cannot be read. */
json_t *api_link_json(const struct server *server, const char *token);
/* stats.c */
request_handler api_stats, api_stats_history;
/* Without the digits that mean nothing. */
json_t *api_rate_json(double per_second);
/* volunteers.c */
request_handler api_leaderboard, api_account;
/* join.c */
request_handler api_join;
/* monitoring.c */
request_handler api_health, api_metrics;
/* agent.c */
request_handler api_sync, api_wait;
/* files.c */
request_handler api_file, api_upload_state, api_upload_prepare, api_upload_finish,
    api_upload_direct;
/* Replies with a stored file. Only ON_CONNECTION. */
bool api_reply_stored(struct request *request, const struct file_ref *file, struct error *err);
/* bundles.c */
request_handler api_publish, api_app, api_bundle_part;
/* `name` is the manifest's or its signature's. */
bool api_reply_bundle_text(struct request *request, struct db *db, int64_t bundle_id,
                           const char *name, struct error *err);
/* apps.c */
request_handler api_apps, api_batch_bundle;
/* publishing.c */
request_handler api_publish_own;
/* trust.c */
request_handler api_trust, api_trust_publish;
/* submissions.c */
request_handler api_submission_begin, api_submission_add, api_submission_open;
/* batches.c */
request_handler api_batches, api_batch;
/* units.c */
request_handler api_units, api_unit;
/* control.c */
request_handler api_batch_pause, api_batch_resume, api_batch_cancel, api_batch_retry,
    api_batch_delete, api_batch_priority, api_batch_public, api_batch_private;
/* results.c, results_feed.c, results_file.c */
request_handler api_results, api_feed, api_result_file;
/* log.c */
request_handler api_log;
/* Takes the log pieces of a sync that has been committed, and wakes those who wait for its runs. */
void api_log_hear_sync(struct request *request, const struct sync_request *asked);
/* targets.c */
request_handler api_target;
/* hosts.c */
request_handler api_hosts, api_host, api_host_referee, api_host_unreferee, api_host_pardon;
/* bars.c */
request_handler api_bars, api_bar_add, api_bar_lift;
/* tokens.c */
request_handler api_tokens, api_token_create;
/* revoke.c */
request_handler api_token_revoke, api_tokens_revoke;
/* audit.c */
request_handler api_audit, api_run_audited;

/* paging.c. Leaves *choice alone if the query has no such name. */
bool api_query_choice(const struct request *request, const char *name, const char *const *names,
                      int *choice, struct error *err);
/* For a filter that is either absent or "true". */
bool api_query_true(const struct request *request, const char *name, bool *is_given,
                    struct error *err);
/* Reads ?after= and ?limit=, or gives their defaults. */
bool api_query_page(const struct request *request, int64_t greatest_after, int64_t *after,
                    int *limit, struct error *err);
/* Null for 0. */
json_t *api_integer_or_null(int64_t integer);

/* Adds to the detail of the request's entry in the audit log, if it has one. Never a secret. */
void api_note(struct request *request, const char *format, ...) PRINTF_LIKE(2);
/* The batch that the first part of the path names, if the caller may see it. */
bool api_find_batch(struct request *request, struct db **db, struct batch_row *batch,
                    const struct manifest **manifest, struct error *err);
/* Describes a batch, with the members of `extra` too, which it takes over and which may be NULL. */
bool api_reply_batch(struct request *request, int64_t batch_id, json_t *extra, struct error *err);
