/* The API's limits, and the messages of POST /agent/sync, both ways. Readers ignore fields that
 * they do not know. A message that was read points into its JSON document, which must outlive it.
 */
#pragma once

#include "common/arena.h"
#include "common/device.h"
#include "common/log_piece.h"

#define API_PREFIX "/api/v1"
#define SYNC_MAX_BYTES (4 * MIB)
#define SYNC_MAX_REPORTS 1024
#define SYNC_MAX_HELD 8192
#define SYNC_MAX_LEASES 256
#define SYNC_MAX_REFUSED 64
/* No format has the number 0, so its bit says that the host's owner allows programs. */
#define FORMATS_PROGRAMS 1U
#define MESSAGE_BYTES 512
#define DURATION_MAX_MS (INT64_C(1) << 40)
#define ID_MAX (INT64_C(1) << 53)

/* Submissions. */
#define BATCH_MAX_UNITS INT64_C(100000000)
#define PIECE_MAX_UNITS 2000
#define PIECE_MAX_ROWS 10000
#define PIECE_MAX_BYTES (4 * MIB)
#define INPUT_NAME_MAX_BYTES 255
#define QUORUM_DEFAULT 2
#define QUORUM_MOST 8
#define PRIORITY_MOST 1000 /* and the least is minus this */

enum outcome {
    OUTCOME_DONE,
    OUTCOME_ERRORED,  /* the unit's fault */
    OUTCOME_RETURNED, /* the host's fault, or its choice */
};

struct report {
    int64_t task;
    enum outcome outcome;
    struct hash digest; /* done: see unit_digest */
    int64_t run_ms;     /* done */
    json_t *outputs;    /* done: see output_to_json */
    char message[MESSAGE_BYTES];
};

struct device_request {
    struct device device;
    int64_t want_ms;
    int want_tasks;       /* at most */
    struct hash *refused; /* bundles that this device will not take for now */
    int refused_count;
    bool takes_run; /* at once, however much other work it has */
};

struct sync_request {
    int64_t number;
    char version[NAME_BYTES];
    uint32_t bundle_formats; /* bit N for manifest format N, and FORMATS_PROGRAMS */
    struct device_request *devices;
    int device_count;
    struct report *reports;
    int report_count;
    int64_t *held; /* sorted, once read */
    int held_count;
    struct log_piece *logs; /* at most one for each device */
    int log_count;
    struct arena arena; /* owns the lists */
};

enum answer {
    ANSWER_ACCEPTED,
    ANSWER_DUPLICATE,
    ANSWER_UNNEEDED,
    ANSWER_UNKNOWN,
    ANSWER_NEEDS_FILE, /* the only one that is not final */
};

struct report_answer {
    int64_t task;
    enum answer answer;
    const char *detail; /* or NULL */
};

struct lease {
    int64_t task;
    const char *device;
    const char *batch;
    int64_t unit_number;
    struct hash bundle;
    json_t *values;      /* once read: see unit_read */
    const char *spec;    /* to be sent: the same, as unit_add_text gives it */
    int64_t estimate_ms; /* 0 if unknown */
    bool is_run; /* somebody is watching: it goes first, and its output is sent as it comes */
};

struct sync_reply {
    int64_t last_number;  /* above the request's if that was stale, and so changed nothing */
    int64_t generation;   /* for GET /agent/wait */
    int64_t renew_ms;     /* sync again within this */
    bool more;            /* the search for work was cut short: asking again may find some */
    int64_t trust_serial; /* of the server's latest trust file, or 0 */
    int64_t account_id;   /* the host's, or 0 from an older server */
    bool has_credit;
    double credit;              /* the account's total */
    char notice[MESSAGE_BYTES]; /* for the volunteer to read; may be empty */
    struct report_answer *answers;
    int answer_count;
    struct lease *leases;
    int lease_count;
    int64_t *cancelled;
    int cancelled_count;
    struct arena arena; /* owns the lists */
};

/* How many rows a piece may have. Each input costs the server about as much as three units. */
int piece_most_rows(int input_count);

json_t *report_to_json(const struct report *report);
bool report_from_json(const json_t *json, struct report *report, struct error *err);

/* The caller frees a request's arena, or a reply, whether or not reading succeeds. */
json_t *sync_request_to_json(const struct sync_request *request);
bool sync_request_from_json(const json_t *json, struct sync_request *request, struct error *err);
bool sync_request_holds(const struct sync_request *request, int64_t task);
void sync_reply_add_text(struct text *text, const struct sync_reply *reply);
bool sync_reply_from_json(const json_t *json, struct sync_reply *reply, struct error *err);
void sync_reply_free(struct sync_reply *reply);
