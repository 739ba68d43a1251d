/* A unit's values, checked against its app: by the submitter, the server and the agent alike. */
#pragma once

#include "common/app.h"

#define UNIT_MAX_MEMORY_BYTES (1024 * GIB)

struct unit {
    struct value params[APP_MAX_PARAMS];
    struct file_ref inputs[APP_MAX_BUFFERS]; /* at the input buffers' places */
    int64_t counts[APP_MAX_BUFFERS];         /* each buffer's elements */
    int64_t memory_bytes;                    /* of all its buffers */
};

/* Reads {"params": {NAME: VALUE}, "inputs": {NAME: {"size", "sha256"}}}, fills in defaults, and
 * checks ranges, `require` and sizes. Other keys are ignored. Fails with ERR_INVALID. */
bool unit_read(const struct app *app, const json_t *json, struct unit *unit, struct error *err);

/* For units that come as rows: each parameter's and input's place in a row, or -1. */
struct unit_columns {
    int params[APP_MAX_PARAMS], inputs[APP_MAX_BUFFERS];
    size_t count; /* of the values in a row, which may end with some that are not the unit's */
};

bool unit_columns_read(const struct app *app, const json_t *names, struct unit_columns *columns,
                       struct error *err);
/* As unit_read, from a list with a value for each column. */
bool unit_read_row(const struct app *app, const struct unit_columns *columns, const json_t *row,
                   struct unit *unit, struct error *err);
/* The same from text, as the database holds it. */
bool unit_parse(const struct app *app, const char *text, struct unit *unit, struct error *err);
/* The form that unit_read takes, with every parameter given. */
json_t *unit_to_json(const struct app *app, const struct unit *unit);
/* The same as text. */
void unit_add_text(struct text *text, const struct app *app, const struct unit *unit);
/* Binds a report to exactly this bundle, these values and these inputs. */
struct hash unit_digest(const struct app *app, const struct hash *bundle, const struct unit *unit);
int64_t unit_buffer_bytes(const struct app *app, const struct unit *unit, int buffer);
/* From its "count" or "shape". Leaves *count alone if it has neither. */
bool unit_declared_count(const struct buffer *buffer, const struct expr_values *values,
                         int64_t *count, struct error *err);
/* Sizes only the tables, which depend on no unit. */
bool unit_for_setup(const struct app *app, struct unit *unit, struct error *err);
/* Says that the app has no such parameter or input, and lists those that it has. */
bool unit_unknown_name(const struct app *app, const char *name, struct error *err);
