/* The actions of `lull hosts` that concern bars. */
#pragma once

#include "workunits/session.h"

bool bars_make(const struct arguments *arguments, struct session *session, struct error *err);
bool bars_list(const struct arguments *arguments, struct session *session, struct error *err);
bool bars_take_back(const struct arguments *arguments, struct session *session, struct error *err);
