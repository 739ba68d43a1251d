/* What a browser needs: the dashboard's pages and files, the headers that confine them and every
 * other reply, and leave for other sites' scripts to read what is public. */
#pragma once

#include "server/http/request.h"
#include "server/http/web_files.h"

/* The file that answers at a path, which for every page is index.html. */
struct web_file browsers_find_file(const char *path);
/* Honours If-None-Match. */
bool browsers_reply_file(struct request *request, const struct web_file *file);
/* For a path with nothing at it: a browser gets the dashboard, which says so. Returns false, with
 * no reply made, for anyone else. */
bool browsers_reply_lost(struct request *request);
/* Answers OPTIONS, for a path that takes GET. */
void browsers_reply_preflight(struct request *request);
/* Completes a reply that is about to be sent. */
void browsers_add_headers(struct request *request);
