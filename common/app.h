/* An app as app.json describes it, checked and with its names resolved. The builder, the server,
 * the agent and the runner all read it with this one function. */
#pragma once

#include "common/expr.h"

#define APP_FORMAT 1
#define APP_MAX_BYTES (256 * KIB)
#define APP_MAX_PARAMS 64
#define APP_MAX_BUFFERS 64
#define APP_MAX_OUTPUTS 16 /* result and output buffers together */
#define APP_MAX_STEPS 256
#define APP_MAX_LOOP_DEPTH 8
#define APP_MAX_ARGS 64
#define APP_MAX_PARTS 1024 /* the numbers and pointers in one struct or array */
#define APP_MAX_SLOTS (APP_MAX_PARAMS + 2 * APP_MAX_STEPS)
#define APP_MAX_DIMENSIONS 8
/* Outputs up to this size travel inside a report. A result always does. The protocol and the stored
 * outputs both depend on the figure. */
#define INLINE_MAX_BYTES (4 * KIB)

struct param {
    const char *name;
    enum scalar type;
    struct value least, greatest, preset;
    bool has_preset;
};

enum role {
    ROLE_STATE,
    ROLE_INPUT,
    ROLE_TABLE,
    ROLE_RESULT,
    ROLE_OUTPUT,
};

struct buffer {
    const char *name;
    enum role role;
    struct field element;
    const struct expr *count; /* or NULL: from the shape, from a file's size, or else one */
    const struct expr *shape[APP_MAX_DIMENSIONS];
    int dimension_count;
    unsigned run_dimensions; /* a bit for each that is known only in the run */
    const char *file;        /* a table's, in the bundle */
    bool is_compared;
    bool is_bounded; /* its size is known only in the run: a unit's count for it is the most */
    const struct expr *max_count;
    uint64_t reads, measures; /* a bit for each buffer whose contents, or count, its size uses */
    int count_slot;           /* with max_count: holds 0, and from its first use 1 + its count */
};

enum step_kind {
    STEP_KERNEL,
    STEP_FILL,
    STEP_COPY,
    STEP_SWAP,
    STEP_LET,
    STEP_REPEAT,
    STEP_SPLIT,
    STEP_FAIL,
    STEP_SET_SYMBOL,
    STEP_TO_SYMBOL,
    STEP_FROM_SYMBOL,
};

/* A buffer from some element on. A missing offset is 0. */
struct span {
    int buffer;
    const struct expr *offset;
};

enum argument_kind {
    ARGUMENT_BUFFER,
    ARGUMENT_NUMBER,
    ARGUMENT_NULL,
    ARGUMENT_PARTS, /* a struct, or whatever a variable is set to */
};

struct argument {
    enum argument_kind kind;
    const struct expr *scalar;
    struct span span;
    struct argument *parts; /* of the other kinds, however deep they lie */
    int part_count;
    const char *path; /* a part's, such as ".box.sides[2]" */

    /* These come from the manifest. */
    enum scalar type;
    size_t offset, size_bytes;
};

/* Steps lie in one array in the order written; a loop's body is the steps from it up to `end`.
 * Expressions that were left out are NULL. */
struct step {
    enum step_kind kind;
    const char *place; /* such as "plan[1].do[0]" */
    int end;
    int slot;                 /* let: its name. repeat: the index. split: first, then length */
    const struct expr *value; /* let, fill. fail: its condition. repeat: `until` */
    const struct expr *count; /* fill, copy, repeat. split: the end of the range */
    struct span from, to;     /* copy, swap. fill has only `to` */

    int kernel;
    const struct expr *grid[3], *block[3], *shared_bytes;
    struct argument *args; /* setting a symbol has one */
    int arg_count;
    int symbol; /* in a copy to or from it, its side's span has only an offset */

    bool continues_at_cap;
    uint64_t scratch; /* a bit for each buffer that is dead between this loop's passes */
    const struct expr *start, *multiple, *longest; /* split */
    const char *message;                           /* fail */
};

struct app {
    const char *name;
    struct param params[APP_MAX_PARAMS];
    int param_count;
    const struct expr **requirements;
    int requirement_count;
    struct buffer buffers[APP_MAX_BUFFERS];
    int buffer_count;
    int outputs[APP_MAX_OUTPUTS]; /* the buffers that a report carries, in order */
    int output_count;
    struct step *steps; /* the setup's, then the plan's */
    int setup_count, step_count;
    const char *kernels[APP_MAX_STEPS]; /* each named once */
    int kernel_count;
    const char *symbols[APP_MAX_STEPS]; /* likewise */
    int symbol_count;
    const struct expr *memory; /* a program's need of its device; NULL if that is the buffers */
    bool needs_format_2;       /* it uses something that a manifest of format 1 cannot hold */
    struct arena arena;
};

/* The caller calls app_free afterwards, whether or not this succeeds. */
bool app_read(const json_t *json, struct app *app, struct error *err);
/* The same for "name", "description", "params", "require" and "buffers" alone, whatever other
 * keys there are. */
bool app_read_declarations(const json_t *json, struct app *app, struct error *err);
/* A scope, kept in `names`, with all the parameters and buffers. */
struct expr_scope app_scope(struct app *app,
                            struct expr_name names[APP_MAX_PARAMS + APP_MAX_BUFFERS]);
void app_free(struct app *app);
int app_input_count(const struct app *app);
/* Both give -1 if there is none. */
int app_find_param(const struct app *app, const char *name);
int app_find_buffer(const struct app *app, const char *name);
