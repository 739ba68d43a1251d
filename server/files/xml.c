#include "server/files/xml.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

struct walk {
    xml_visitor *visit;
    void *context;
    struct text text;
};

static void on_start(void *context, const char *element, const char **attributes)
{
    (void)element, (void)attributes;
    text_clear(&((struct walk *)context)->text);
}

static void on_text(void *context, const char *text, int size)
{
    text_add(&((struct walk *)context)->text, text, (size_t)size);
}

static void on_end(void *context, const char *element)
{
    struct walk *walk = context;

    walk->visit(walk->context, element, text_string(&walk->text));
    text_clear(&walk->text);
}

bool xml_each(const struct text *document, xml_visitor *visit, void *context)
{
    struct walk walk = {visit, .context = context};
    XML_Parser parser = XML_ParserCreate(NULL);
    const char *start = text_string(document);

    if (!parser)
        abort();
    XML_SetUserData(parser, &walk);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    /* A store that is slow to answer may send spaces meanwhile, even before the declaration. */
    start += strspn(start, " \t\r\n");
    const bool ok = XML_Parse(parser, start, (int)strlen(start), true) == XML_STATUS_OK;
    XML_ParserFree(parser);
    text_free(&walk.text);
    return ok;
}

struct search {
    const char *element;
    char *text;
    size_t size;
    bool is_found;
};

static void look(void *context, const char *element, const char *text)
{
    struct search *search = context;

    if (!search->is_found && text_equal(element, search->element)) {
        text_copy_printable(search->text, search->size, text);
        search->is_found = true;
    }
}

bool xml_find(const struct text *document, const char *element, char *text, size_t size)
{
    struct search search = {element, text, size, false};

    text[0] = '\0';
    return xml_each(document, look, &search) && search.is_found;
}
