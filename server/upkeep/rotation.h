/* Keeping a project's folder in step with its trust file: its TLS key, and its links. */
#pragma once

#include "common/trust.h"
#include "server/config.h"

/* Sets the link's URL and pin from the settings and the present certificate. */
bool rotation_find_pin(const char *folder, const struct config *config, struct link *link,
                       struct error *err);
/* Makes the key that is to follow the present one, in place of any that was made before. */
bool rotation_make_next_key(const char *folder, const struct config *config, struct hash *pin,
                            struct error *err);
/* Fails if the file pins neither the present key nor the next, since nobody could then connect. */
bool rotation_check_pins(const char *folder, const struct config *config,
                         const struct trust_file *file, struct error *err);
/* Moves to the next key if the file has retired the present one, and brings the folder's links up
 * to date. It may be interrupted, and called again. */
bool rotation_follow(const char *folder, const struct config *config, const struct trust_file *file,
                     struct error *err);
