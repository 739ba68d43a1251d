/* A bundle of the kind "program": an unchanged executable, its libraries, and how to call it.
 *
 * Its app is an ordinary one with no steps, so units, reports and results need to know nothing of
 * programs. Each input file is an input buffer. The outputs are, in order: the result record,
 * stdout, stderr, and then each output file. All but the first are bounded. */
#pragma once

#include "common/manifest.h"

#define PROGRAM_MANIFEST_FORMAT 2
#define PROGRAM_MAX_ARGS 256
#define PROGRAM_MAX_ARG_BYTES (32 * KIB) /* of all together, once filled in */
#define PROGRAM_MAX_LIBRARIES 32
#define PROGRAM_MAX_INPUTS 32
#define PROGRAM_MAX_OUTPUTS (APP_MAX_OUTPUTS - PLACE_FIRST_FILE)
#define PROGRAM_PATH_BYTES 200
#define PROGRAM_MOST_SECONDS (INT64_C(7) * 86400)
/* The app that `lull run` publishes, and so the one that a publisher's key must be allowed. */
#define PROGRAM_RUN_APP "run"

/* Places in app.outputs. */
enum {
    PLACE_RESULT,
    PLACE_STDOUT,
    PLACE_STDERR,
    PLACE_FIRST_FILE,
};

/* The result record. An app with no output files has only the first field. */
struct program_result {
    int32_t exit_status;      /* 128 + N after signal N */
    uint32_t missing_outputs; /* bit N is set if it did not write its Nth output file */
};

enum program_device {
    PROGRAM_ON_GPU,
    PROGRAM_ON_CPU,
    PROGRAM_ON_ANY,
};

extern const char *const program_device_names[];

struct program_spec {
    const struct bundle_file *executable;
    struct program_library {
        const char *name; /* that the loader asks for */
        const struct bundle_file *file;
    } libraries[PROGRAM_MAX_LIBRARIES];
    int library_count;
    const char *machine;
    enum program_device device;
    int least_arch, least_driver;

    const char **args; /* templates */
    int arg_count;
    const char
        *paths[APP_MAX_BUFFERS]; /* of the input and output files, at their buffers' places */
    bool is_exclusive;           /* it has the GPU alone, and is never paused part of the way */
    bool fails_unless_zero;
    bool has_terminal;    /* as its stdout */
    int64_t memory_bytes; /* or 0, for what the host offers */
    int64_t scratch_bytes;
    int64_t most_ms;
};

/* Reads a manifest's "app". The spec lives in the app's arena, so call app_free whatever happens.
 */
bool program_read_app(const json_t *json, struct app *app, struct program_spec **spec,
                      struct error *err);
/* Reads a manifest's "program", once its files are known. */
bool program_read_code(const json_t *json, struct manifest *manifest, struct program_spec *spec,
                       struct error *err);

bool program_runs_on(const struct program_spec *spec, const struct device *device);
void program_describe_devices(const struct program_spec *spec, struct text *text);
/* A relative path of fewer bytes than that, with no empty, "." or ".." part, and no byte below a
 * space. A bundle and a job share this rule, so that whatever can be built can be run. */
bool program_is_path(const char *path, size_t room_bytes);
bool program_path_holds(const char *folder, const char *path);
/* Whether this may name a file within the program's folder. */
bool program_check_path(const char *path, struct error *err);
/* Adds an argument, with its placeholders filled in. With no unit, this only checks them. */
bool program_add_arg(struct text *text, const char *template, const struct app *app,
                     const struct program_spec *spec, const struct unit *unit, struct error *err);
