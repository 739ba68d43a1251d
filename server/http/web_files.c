#include "server/http/web_files.h"

#include <string.h>

#include "common/text.h"

#define WEB_FILE(symbol, name, path, digest) EMBED_FILE(symbol, path);
#include "web_list.h"
#undef WEB_FILE

static const struct web_file files[] = {
#define WEB_FILE(symbol, name, path, digest) {name, NULL, symbol, "\"" digest "\""},
#include "web_list.h"
};

static const char *type_of(const char *name)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };

    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_equal(strrchr(name, '.'), types[i][0]))
            return types[i][1];
    return "application/json";
}

struct web_file web_file_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (text_equal(files[i].name, name))
            return (struct web_file){files[i].name, type_of(name), files[i].text, files[i].tag};
    return (struct web_file){0};
}
