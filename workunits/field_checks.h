/* A buffer's "fields" in another order than the kernel's struct would give wrong results, with no
 * other sign. So the compiler is made to check each field against the member of the same name. */
#pragma once

#include "common/app.h"

/* Adds static assertions, which use lull_signature.h, to the source of a build. */
void field_checks_add(struct text *source, const struct app *app);
/* The same for one buffer, whose elements the code takes as that C++ type. */
void field_checks_add_one(struct text *source, const struct buffer *buffer, const char *type);
/* A negative number in such a field would be published as a huge one. The other way round is left
 * alone, since 64-bit atomics take only unsigned pointers. */
bool field_must_be_unsigned(const struct buffer *buffer, const struct field *field);
