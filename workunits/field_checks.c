#include "workunits/field_checks.h"

#include <string.h>

#include "common/file.h"

/* No struct has a member called one of these, and naming one would not compile. */
static const char keywords[] = " alignas alignof and_eq asm auto bitand bitor bool break case "
                               "catch char char16_t char32_t class compl const"
                               " const_cast constexpr continue decltype default delete do double "
                               "dynamic_cast else enum explicit export extern"
                               " false float for friend goto if inline int long mutable namespace "
                               "new noexcept not not_eq nullptr operator or or_eq"
                               " and private protected public register reinterpret_cast return "
                               "short signed sizeof static static_assert static_cast"
                               " struct switch template this thread_local throw true try typedef "
                               "typeid typename union unsigned using virtual void"
                               " volatile wchar_t while xor xor_eq ";

struct site {
    struct text *source;
    const char *type;
    const struct buffer *buffer;
};

bool field_must_be_unsigned(const struct buffer *buffer, const struct field *field)
{
    return (buffer->role == ROLE_RESULT || buffer->role == ROLE_OUTPUT) &&
           !scalar_is_real(field->type) && !scalar_is_signed_integer(field->type) &&
           field->size_bytes > 1;
}

static void add_check(struct site *site, const char *path, const struct field *field, size_t offset)
{
    const size_t number = site->source->size; /* which gives each check a name of its own */
    const size_t scalar_bytes = field->members ? 0 : field->size_bytes;

    text_printf(
        site->source,
        "template <typename lull_T, typename = void> struct lull_field_%zu : std::true_type {};\n"
        "template <typename lull_T> struct lull_field_%zu<lull_T, "
        "std::void_t<decltype(&std::declval<lull_T &>().%s)>>"
        " : std::bool_constant<__builtin_offsetof(lull_T, %s) == %zu &&"
        " lull::holds<decltype(std::declval<lull_T &>().%s)>(%zu, %d, %d)> {};\n",
        number, number, path, path, offset, path, scalar_bytes, scalar_is_real(field->type),
        field_must_be_unsigned(site->buffer, field));
    text_printf(
        site->source,
        "#line 1 \"fields in app.json\"\n"
        "static_assert(lull_field_%zu<%s>::value, \"the field %s of %s has another place or "
        "type in the kernel's struct: list the fields in the struct's order\");\n",
        number, site->type, path, site->buffer->name);
}

static void add_members(struct site *site, const struct field *record, const char *outer,
                        size_t offset)
{
    for (const struct field *member = record->members;
         member < record->members + record->member_count; member++) {
        struct text path = {0};

        if (member->name[0] == '_' || strstr(keywords, word_printf(" %s ", member->name).text))
            continue;
        text_printf(&path, "%s%s%s", outer, outer[0] ? "." : "", member->name);
        text_printf(site->source, "#ifndef %s\n", member->name);
        add_check(site, path.bytes, member, offset + member->offset);
        if (member->members && !member->is_array)
            add_members(site, member, path.bytes, offset + member->offset);
        text_add_string(site->source, "#endif\n");
        text_free(&path);
    }
}

void field_checks_add_one(struct text *source, const struct buffer *buffer, const char *type)
{
    if (buffer->element.members)
        add_members(&(struct site){source, type, buffer}, &buffer->element, "", 0);
}

void field_checks_add(struct text *source, const struct app *app)
{
    for (const struct step *step = app->steps; step < app->steps + app->step_count; step++)
        for (int i = 0; i < step->arg_count; i++)
            if (step->args[i].kind == ARGUMENT_BUFFER)
                field_checks_add_one(source, &app->buffers[step->args[i].span.buffer],
                                     path_printf("lull::signature<decltype(&%s)>::pointee<%d>",
                                                 app->kernels[step->kernel], i)
                                         .text);
}
