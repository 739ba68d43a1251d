#include "workunits/layouts.h"

#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "workunits/field_checks.h"
#include "workunits/signatures.h"

/* See lull_signature.h. */
#define NUMBER_CHARACTERS 13
#define PART_CHARACTERS (SIGNATURE_TYPE_CHARACTERS + NUMBER_CHARACTERS)

/* A struct among a step's arguments, or the step's variable. */
struct site {
    const struct app *app;
    const struct step *step;
    int place;
    const struct argument *value; /* NULL for a copy to or from a variable */
};

struct layout {
    bool lacks_members;
    size_t size_bytes, alignment;
    const char *parts;
};

static bool is_site(const struct app *app, const struct step *step, int place, struct site *site)
{
    *site = (struct site){app, step, place, place < step->arg_count ? &step->args[place] : NULL};
    return site->value ? site->value->kind == ARGUMENT_PARTS
                       : step->kind == STEP_TO_SYMBOL || step->kind == STEP_FROM_SYMBOL;
}

static int number_of(const struct site *site)
{
    return (int)(site->step - site->app->steps) * APP_MAX_ARGS + site->place;
}

static const char *name_of(const struct site *site)
{
    return site->step->kind == STEP_KERNEL ? site->app->kernels[site->step->kernel]
                                           : site->app->symbols[site->step->symbol];
}

static const struct buffer *copied_buffer(const struct site *site)
{
    const struct step *step = site->step;

    return &site->app->buffers[step->kind == STEP_TO_SYMBOL ? step->from.buffer : step->to.buffer];
}

static struct path member_type(const struct site *site, const char *path, size_t size)
{
    return path_printf("decltype(std::declval<lull_whole_%d &>().lull_value%.*s)", number_of(site),
                       (int)size, path);
}

static void add_part_checks(struct text *source, const struct site *site,
                            const struct argument *part)
{
    const char *path = part->path;

    for (const char *index = path; (index = strchr(index, '[')); index++)
        text_printf(source,
                    "static_assert(lull::has_index<%s>(%ld), \"%s has no %s: the list is too long, "
                    "or it is not an array\");\n",
                    member_type(site, path, (size_t)(index - path)).text,
                    strtol(index + 1, NULL, 10), name_of(site), path);
    if (part->kind == ARGUMENT_BUFFER)
        field_checks_add_one(
            source, &site->app->buffers[part->span.buffer],
            path_printf("lull::pointee_of<%s>", member_type(site, path, strlen(path)).text).text);
}

static void add_value(struct text *source, const struct site *site)
{
    const struct argument *parts = site->value->parts, *end = parts + site->value->part_count;

    for (const struct argument *part = parts; part < end; part++)
        text_printf(source, ", %s", member_type(site, part->path, strlen(part->path)).text);
    text_printf(source, ">(%d, {", number_of(site));
    for (const struct argument *part = parts; part < end; part++)
        text_printf(source, "__builtin_offsetof(lull_whole_%d, lull_value%s), ", number_of(site),
                    part->path);
    text_add_string(source, "0}); }\n");
    for (const struct argument *part = parts; part < end; part++)
        add_part_checks(source, site, part);
}

static void add_site(struct text *source, const struct site *site, const char *qualifier)
{
    const struct step *step = site->step;
    const char *name = name_of(site);
    const int number = number_of(site);

    text_printf(source, "#line 1 \"%s in app.json\"\n", step->place);
    if (step->kind == STEP_KERNEL)
        text_printf(source,
                    "using lull_whole_%d = "
                    "lull::holder<lull::signature<decltype(&%s)>::parameter<%d>>;\n",
                    number, name, site->place);
    else
        text_printf(source, "using lull_whole_%d = lull::holder<decltype(%s)>;\n", number, name);
    if (step->kind == STEP_SET_SYMBOL || step->kind == STEP_TO_SYMBOL)
        text_printf(source,
                    "static_assert(!std::is_const<decltype(%s)>::value, \"%s is const, so the plan "
                    "cannot set it\");\n",
                    name, name);
    text_printf(source,
                "extern \"C\" { %s auto lull_signature_layout_%d = lull::layout_of<lull_whole_%d",
                qualifier, number, number);
    if (site->value) {
        add_value(source, site);
        return;
    }
    const struct path element = path_printf("lull::element_of<decltype(%s)>", name);
    text_printf(source, ", %s%s *>(%d, {0, 0}); }\n", element.text,
                step->kind == STEP_TO_SYMBOL ? " const" : "", number);
    field_checks_add_one(source, copied_buffer(site), element.text);
}

void layouts_add(struct text *source, const struct app *app, const char *qualifier)
{
    struct site site;

    for (const struct step *step = app->steps; step < app->steps + app->step_count; step++)
        for (int place = 0; place < GREATER(step->arg_count, 1); place++)
            if (is_site(app, step, place, &site))
                add_site(source, &site, qualifier);
}

static const char *part_at(const struct layout *layout, int index)
{
    return layout->parts + (size_t)index * PART_CHARACTERS;
}

static size_t offset_at(const struct layout *layout, int index)
{
    return strtoul(part_at(layout, index) + SIGNATURE_TYPE_CHARACTERS, NULL, 10);
}

static bool find_layout(const struct site *site, const struct text *object, struct layout *layout,
                        struct error *err)
{
    const struct word mark = word_printf("lull-layout %05d:", number_of(site));
    const char *found = memmem(object->bytes, object->size, mark.text, strlen(mark.text));
    const size_t part_count = site->value ? (size_t)site->value->part_count : 1;

    if (!found || strlen(found += strlen(mark.text)) !=
                      1 + 2 * NUMBER_CHARACTERS + part_count * PART_CHARACTERS)
        return error_set(err, ERR_SYSTEM, "the compiler left out its layout");
    *layout = (struct layout){found[0] == 'l', strtoul(found + 1, NULL, 10),
                              strtoul(found + 1 + NUMBER_CHARACTERS, NULL, 10),
                              found + 1 + 2 * (size_t)NUMBER_CHARACTERS};
    return true;
}

/* The compiler cannot count the members of a struct that has a constructor. But padding is always
 * shorter than the alignment. */
static bool has_gap(const struct layout *layout, int part_count)
{
    for (int i = -1; i < part_count; i++) {
        const size_t end =
            i < 0 ? 0 : offset_at(layout, i) + signature_bytes(signature_type(part_at(layout, i)));
        size_t next = layout->size_bytes;

        for (int k = 0; k < part_count; k++)
            if (offset_at(layout, k) >= end)
                next = LESSER(next, offset_at(layout, k));
        /* An empty struct has one byte. */
        if (next - end >= layout->alignment && layout->size_bytes > 1)
            return true;
    }
    return false;
}

static bool read_part(const struct site *site, const struct layout *layout, int index,
                      json_t *members, struct error *err)
{
    const struct argument *part = &site->value->parts[index];
    const struct declared type = signature_type(part_at(layout, index));
    const char *name = signature_type_name(type);

    if (!name)
        return error_set(err, ERR_INVALID,
                         "it is neither a number nor a pointer: give an array as a list, and a "
                         "struct as {\"struct\": {MEMBER: VALUE}}");
    json_object_set_new(members, part->path,
                        json_pack("[Is]", (json_int_t)offset_at(layout, index), name));
    return part->kind != ARGUMENT_BUFFER || !type.is_pointer ||
           signature_check_pointer(&site->app->buffers[part->span.buffer], type, err);
}

static bool read_value(const struct site *site, const struct layout *layout, json_t *entry,
                       struct error *err)
{
    if (!json_has(entry, "members"))
        json_object_set_new(entry, "members", json_object());
    for (int i = 0; i < site->value->part_count; i++)
        if (!read_part(site, layout, i, json_object_get(entry, "members"), err))
            return site->value->parts[i].path[0] &&
                   error_prefix(err, "%s", site->value->parts[i].path);
    return (!layout->lacks_members && !has_gap(layout, site->value->part_count)) ||
           error_set(err, ERR_INVALID,
                     "every member and element needs a value, and some have none; 0 or null will "
                     "do for one that is not used");
}

static bool read_site(const struct site *site, const struct text *object, json_t *kernels,
                      json_t *symbols, struct error *err)
{
    json_t *params = json_object_get(json_object_get(kernels, name_of(site)), "params");
    json_t *entry = site->step->kind == STEP_KERNEL ? json_array_get(params, (size_t)site->place)
                                                    : json_object_get(symbols, name_of(site));
    struct layout layout;

    /* The manifest's reader refuses a struct where there should be none. */
    if (!json_is_object(entry))
        return true;
    if (!find_layout(site, object, &layout, err))
        return false;
    json_object_set_new(entry, "size", json_integer((json_int_t)layout.size_bytes));
    return site->value
               ? read_value(site, &layout, entry, err)
               : signature_check_variable(copied_buffer(site), signature_type(layout.parts), err);
}

bool layouts_read(const struct app *app, const struct text *object, json_t *kernels,
                  json_t *symbols, struct error *err)
{
    struct site site;

    for (const struct step *step = app->steps; step < app->steps + app->step_count; step++)
        for (int place = 0; place < GREATER(step->arg_count, 1); place++)
            if (is_site(app, step, place, &site) &&
                !read_site(&site, object, kernels, symbols, err))
                return error_prefix(
                    err, "%s: %s%s", step->place,
                    step->kind == STEP_KERNEL ? word_printf("args[%d] of ", place).text : "",
                    name_of(&site));
    return true;
}
