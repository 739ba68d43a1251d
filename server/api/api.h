/* The routes under /api/v1, and their handlers. docs/protocol.md describes each. */
#pragma once

#include "server/http/transport.h"
#include "server/server.h"

extern const struct route api_routes[];
extern const char *const api_root_paths[];
/* Checks the bearer token against the route's callers. */
request_handler api_admit;

/* join.c */
request_handler api_project, api_join;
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
/* trust.c */
request_handler api_trust, api_trust_publish;
/* submissions.c */
request_handler api_submission_begin, api_submission_add, api_submission_open;
/* batches.c */
request_handler api_batches, api_batch;
/* control.c */
request_handler api_batch_pause, api_batch_resume, api_batch_cancel, api_batch_retry,
    api_batch_delete, api_batch_priority;
/* results.c */
request_handler api_results, api_feed, api_result_file;

/* The batch that the first part of the path names. */
bool api_find_batch(struct request *request, struct db **db, struct batch_row *batch,
                    const struct manifest **manifest, struct error *err);
/* Describes a batch, with the members of `extra` too, which it takes over and which may be NULL. */
bool api_reply_batch(struct request *request, int64_t batch_id, json_t *extra, struct error *err);
