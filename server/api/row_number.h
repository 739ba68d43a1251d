/* Numbers as rows show them. The text is that of value_format and of json_from_value, which would
 * take most of a row's time: they search for a real's digits by printing it and reading it back. */
#pragma once

#include "common/value.h"

void number_add_plain(struct text *out, struct value value, enum scalar type);
void number_add_json(struct text *out, struct value value, enum scalar type);
