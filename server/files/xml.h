/* As much of XML as S3's replies need, over Expat. */
#pragma once

#include "common/text.h"

/* Called at the end of each element, with the text since the tag before. */
typedef void xml_visitor(void *context, const char *element, const char *text);
/* False if the document is not well formed. */
bool xml_each(const struct text *document, xml_visitor *visit, void *context);
/* Whether there is such an element. `text` gets what fits of the first one's, or "". */
bool xml_find(const struct text *document, const char *element, char *text, size_t size);
