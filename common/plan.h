/* The part of app_read that reads "setup" and "plan" into the app's steps. */
#pragma once

#include "common/app.h"

/* `declared` names the app's parameters and buffers. */
bool plan_read(const json_t *json, const struct expr_scope *declared, struct app *app,
               struct error *err);
