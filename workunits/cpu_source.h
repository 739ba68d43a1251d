/* Turns preprocessed CUDA into C++ for the CPU variant, where a macro cannot: __shared__,
 * <<<...>>> and __noinline__. Lines stay where they are, for the compiler's messages. */
#pragma once

#include "common/text.h"

/* What the app's own files were seen to hold. */
struct source_traits {
    bool has_host_code, has_assembly;
};

/* Fails, saying why, for a source that would compile but might give wrong results. */
bool cpu_source_translate(const char *preprocessed, struct text *translated,
                          struct source_traits *traits, struct error *err);
