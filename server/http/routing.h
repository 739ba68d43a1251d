/* Finds a request's route, and answers one that has none. */
#pragma once

#include "server/http/transport.h"

/* Sets the request's route and parts. If there is none, it makes the reply and returns false. */
bool routing_find(struct request *request, const struct transport_options *options,
                  const char *method, const char *url);
/* For a path that is known, and a method that is not among those `allowed`. */
void routing_answer_other_method(struct request *request, const char *method, const char *allowed);
