/* What the readers of a plan's steps share. plan.c reads the order of the steps and those that move
 * data, and plan_code.c those that name something in the app's code. */
#pragma once

#include "common/app.h"

struct plan_reader {
    struct app *app;
    struct expr_name names[APP_MAX_SLOTS + APP_MAX_BUFFERS];
    struct expr_scope scope;
    int slot_count, depth;
    bool in_setup;
    uint64_t filled_tables;       /* those that the setup names */
    uint64_t named, named_before; /* the buffers that steps name: up to now, and before this one */
    const char *failed_at;
};

/* An expression, at `key`. */
bool plan_read_optional(struct plan_reader *reader, const json_t *json, const char *key,
                        const struct expr **expr, struct error *err);
bool plan_read_required(struct plan_reader *reader, const json_t *json, const char *key,
                        const struct expr **expr, struct error *err);
/* NULL unless `json` names a buffer. */
const struct expr_name *plan_find_buffer(const struct plan_reader *reader, const json_t *json);
/* These note that a step uses it. */
bool plan_read_buffer(struct plan_reader *reader, const json_t *json, int *buffer,
                      struct error *err);
bool plan_read_writable(struct plan_reader *reader, const json_t *json, int *index,
                        struct error *err);

/* Defined in plan_code.c. */
bool plan_read_kernel(struct plan_reader *reader, const json_t *json, struct step *step,
                      struct error *err);
bool plan_read_symbol(struct plan_reader *reader, const json_t *json, struct step *step,
                      struct error *err);
