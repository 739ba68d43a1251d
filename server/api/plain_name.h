/* A newcomer's names as a page would show them, so that none is blank or passes for another by what
 * cannot be seen. */
#pragma once

/* In place, for printable UTF-8. Invisible characters go, and so do spaces but one between words.
 */
void plain_name_make(char *name);
