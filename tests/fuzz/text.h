/* The parts of the target `text`. Each is as fuzz_one, for the input after its letter. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* A number, read as every type. */
bool fuzz_number(struct input input);
/* Eight bytes, written as every type. */
bool fuzz_bits(struct input input);
/* Lines of "=" for --set, "~" for --sweep or "/" for --range, and then the flag's value. */
bool fuzz_grid(struct input input);

/* A JSON file, against what Jansson alone makes of it. */
bool fuzz_json_file(struct input input);
/* An app.json, with all that people put in one. */
bool fuzz_app_file(struct input input);
/* A file in any encoding. */
bool fuzz_encoding(struct input input);
/* A line with a buffer's declaration, and then a text table, or a .npy file. */
bool fuzz_table(struct input input);
bool fuzz_npy(struct input input);
/* A preprocessed source, from which an app is drafted. */
bool fuzz_source(struct input input);

/* A line with a value to set, and then a settings file. */
bool fuzz_settings(struct input input);
bool fuzz_timetable(struct input input);
/* The length of a pause. */
bool fuzz_duration(struct input input);
