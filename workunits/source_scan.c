#include "workunits/source_scan.h"

#include <ctype.h>
#include <string.h>

#define MAX_NAMESPACE_DEPTH 32

struct scanner {
    const struct tokens *tokens;
    struct source_types types;
    struct text prefix; /* the namespaces, as "a::b::" */
    json_t *kernels, *constants;
    json_t *set_by_host; /* the names that the source gives to cudaMemcpyToSymbol */
};

/* What lies at the top of a namespace. */
struct declaration {
    int parameters; /* the < of a template's, or 0 */
    int first, end;
    int body; /* a function's {, or 0 */
};

/* Passes over the commas within a template's arguments. */
static int next_comma(const struct tokens *tokens, int at, int end)
{
    while (at < end && !tokens_is(tokens, at, ","))
        at =
            tokens_is(tokens, at, "<") ? tokens_after_angles(tokens, at) : tokens_after(tokens, at);
    return LESSER(at, end);
}

static bool has_token(const struct tokens *tokens, int first, int end, const char *word)
{
    return tokens_find(tokens, first, end, word) < end;
}

/* The place of the kernel's name where it is first launched, or the end. */
static int find_launch(const struct tokens *tokens, const char *name, int *marks)
{
    for (int at = 0; at < tokens->count; at++) {
        if (!tokens_is(tokens, at, name))
            continue;
        *marks = tokens_is(tokens, at + 1, "<") ? tokens_after_angles(tokens, at + 1) : at + 1;
        if (tokens_is(tokens, *marks, "<<<"))
            return at;
    }
    *marks = 0;
    return tokens->count;
}

static bool is_literal(const struct tokens *tokens, int at)
{
    return isdigit((unsigned char)tokens_at(tokens, at)[0]) || tokens_is(tokens, at, "true") ||
           tokens_is(tokens, at, "false");
}

/* Tokens from first to end. */
struct range {
    int first, end;
};

/* Adds one of a template's arguments: that of the launch, or the default, if it means the same
 * here. Returns false if it is a guess. */
static bool add_argument(struct scanner *scanner, struct range parameter, struct range given,
                         struct text *name)
{
    const struct tokens *tokens = scanner->tokens;
    const int equals = tokens_find(tokens, parameter.first, parameter.end, "=");
    const bool is_type = tokens_is(tokens, parameter.first, "typename") ||
                         tokens_is(tokens, parameter.first, "class");
    const char *own_name = tokens_at(tokens, equals - 1);
    json_t *found = json_object();

    if (given.first >= given.end)
        given = (struct range){equals + 1, parameter.end};
    if (is_type && given.first < given.end)
        source_types_declare(&scanner->types, given.first, given.end, "it", found);
    json_t *type = json_object_get(found, "it");
    const bool is_known =
        is_type ? (json_has(type, "type") || json_has(type, "fields")) && !json_has(type, "pointer")
                : given.first + 1 == given.end && is_literal(tokens, given.first);
    if (is_known)
        tokens_add_text(name, tokens, given.first, given.end);
    else
        text_add_string(name, is_type                                      ? "float"
                              : tokens_is(tokens, parameter.first, "bool") ? "false"
                                                                           : "256");
    if (is_type)
        json_object_set_new(scanner->types.named, own_name,
                            is_known ? json_incref(type) : json_pack("{ss}", "type", "f32"));
    json_decref(found);
    return is_known;
}

static bool add_arguments(struct scanner *scanner, const struct declaration *declaration,
                          struct range given, struct text *name)
{
    const int end = declaration->first - 1;
    bool is_known = true;

    for (int at = declaration->parameters + 1, comma; at < end; at = comma + 1) {
        const int given_comma = next_comma(scanner->tokens, given.first, given.end);

        comma = next_comma(scanner->tokens, at, end);
        text_add_string(name, at == declaration->parameters + 1 ? "<" : ", ");
        is_known &= add_argument(scanner, (struct range){at, comma},
                                 (struct range){given.first, given_comma}, name);
        given.first = given_comma + 1;
    }
    text_add_string(name, ">");
    return is_known;
}

static json_t *read_params(struct scanner *scanner, int first, int end)
{
    json_t *params = json_object();

    if (first + 1 == end && tokens_is(scanner->tokens, first, "void"))
        return params;
    for (int comma; first < end; first = comma + 1) {
        comma = next_comma(scanner->tokens, first, end);
        source_types_declare(&scanner->types, first, comma,
                             word_printf("unnamed%zu", json_object_size(params) + 1).text, params);
    }
    return params;
}

static json_t *launch_text(const struct tokens *tokens, int marks)
{
    struct text text = {0};
    int end = marks + 1;

    while (end < tokens->count &&
           !(tokens_is(tokens, end, ">") && tokens_is(tokens, end + 1, ">") &&
             tokens_is(tokens, end + 2, ">")))
        end++;
    tokens_add_text(&text, tokens, marks + 1, end);
    json_t *json = json_printable(word_printf("%.80s", text_string(&text)).text);
    text_free(&text);
    return json;
}

static bool uses_dynamic_memory(const struct tokens *tokens, const struct declaration *declaration)
{
    for (int at = declaration->body; at < declaration->end; at++)
        if (tokens_is(tokens, at, "extern") && has_token(tokens, at, at + 4, "__shared__"))
            return true;
    return false;
}

/* Whether it calls a parameter or looks inside one, which a type that was guessed would not allow.
 */
static bool needs_more_than_numbers(const struct tokens *tokens,
                                    const struct declaration *declaration, const json_t *params)
{
    for (int at = declaration->body; at < declaration->end; at++) {
        const json_t *type = json_object_get(params, tokens_at(tokens, at));
        const int next = tokens_is(tokens, at + 1, "[") ? tokens_after(tokens, at + 1) : at + 1;

        if (json_has(type, "type") &&
            (tokens_is(tokens, next, "(") || tokens_is(tokens, next, ".")))
            return true;
    }
    return false;
}

static void add_in_order(json_t *kernels, json_t *kernel)
{
    size_t place = json_array_size(kernels);

    while (place > 0 && json_integer_at(json_array_get(kernels, place - 1), "order") >
                            json_integer_at(kernel, "order"))
        place--;
    json_array_insert_new(kernels, place, kernel);
}

static void read_kernel(struct scanner *scanner, const struct declaration *declaration)
{
    const struct tokens *tokens = scanner->tokens;
    int open = tokens_find(tokens, declaration->first, declaration->body, "("), marks;
    struct text name = {0};

    while (open < declaration->body && text_starts_with(tokens_at(tokens, open - 1), "__"))
        open = tokens_find(tokens, tokens_after(tokens, open), declaration->body, "(");
    /* A specialisation ends in >, and its template speaks for it. */
    if (open == declaration->body || !text_is_identifier(tokens_at(tokens, open - 1)) ||
        json_array_size(scanner->kernels) > SCAN_MAX_KERNELS)
        return;
    const int launch = find_launch(tokens, tokens_at(tokens, open - 1), &marks);
    json_t *outer_names = scanner->types.named;
    scanner->types.named = json_copy(outer_names);
    text_printf(&name, "%s%s", text_string(&scanner->prefix), tokens_at(tokens, open - 1));
    const bool is_guessed =
        declaration->parameters &&
        !add_arguments(scanner, declaration, (struct range){launch + 2, marks - 1}, &name);
    json_t *params = read_params(scanner, open + 1, tokens_after(tokens, open) - 1);
    add_in_order(scanner->kernels,
                 json_pack("{so so si sb sb sb so*}", "name", json_printable(name.bytes), "params",
                           params, "order", launch, "guessed", is_guessed, "misguessed",
                           is_guessed && needs_more_than_numbers(tokens, declaration, params),
                           "shared", uses_dynamic_memory(tokens, declaration), "launch",
                           marks ? launch_text(tokens, marks) : NULL));
    json_decref(scanner->types.named);
    scanner->types.named = outer_names;
    text_free(&name);
}

static void read_constants(struct scanner *scanner, int first, int end)
{
    json_t *declared = json_object(), *type;
    const char *name;

    source_types_declare(&scanner->types, first, end, NULL, declared);
    json_object_foreach(declared, name, type)
        if (json_has(scanner->set_by_host, name) ||
            (has_token(scanner->tokens, first, end, "__constant__") &&
             !has_token(scanner->tokens, first, end, "=")))
            json_object_set(scanner->constants,
                            word_printf("%s%s", text_string(&scanner->prefix), name).text, type);
    json_decref(declared);
}

static void read_declaration(struct scanner *scanner, const struct declaration *declaration)
{
    const struct tokens *tokens = scanner->tokens;
    const int first = declaration->first, end = declaration->end;
    json_t *unused = json_object();

    if (declaration->body && has_token(tokens, first, end, "__global__"))
        read_kernel(scanner, declaration);
    else if (!declaration->body && (has_token(tokens, first, end, "__constant__") ||
                                    has_token(tokens, first, end, "__device__")))
        read_constants(scanner, first, end);
    else if (tokens_is(tokens, first, "using") && tokens_is(tokens, first + 2, "="))
        source_types_declare(&scanner->types, first + 3, end, tokens_at(tokens, first + 1),
                             scanner->types.named);
    else if (!declaration->body && !declaration->parameters)
        source_types_declare(&scanner->types, first, end, NULL,
                             tokens_is(tokens, first, "typedef") ? scanner->types.named : unused);
    json_decref(unused);
}

static struct declaration find_declaration(const struct tokens *tokens, int at)
{
    struct declaration found = {.first = at};
    bool is_function = false, has_value = false;

    if (tokens_is(tokens, at, "template") && tokens_is(tokens, at + 1, "<"))
        found = (struct declaration){at + 1, .first = tokens_after_angles(tokens, at + 1)};
    for (at = found.first; at < tokens->count && !tokens_is(tokens, at, ";") && !found.body;
         at = tokens_after(tokens, at)) {
        const char *before = tokens_at(tokens, at - 1);

        has_value |= tokens_is(tokens, at, "=");
        is_function |= tokens_is(tokens, at, "operator") ||
                       (!has_value && tokens_is(tokens, at, "(") &&
                        !text_starts_with(before, "__") && !text_equal(before, "alignas"));
        found.body = is_function && tokens_is(tokens, at, "{") ? at : 0;
    }
    found.end = at;
    return found;
}

static void scan(struct scanner *scanner, int at, int end, int depth)
{
    const struct tokens *tokens = scanner->tokens;

    while (at < end && depth <= MAX_NAMESPACE_DEPTH) {
        const struct declaration declaration = find_declaration(tokens, at);
        const int brace = tokens_find(tokens, at, declaration.end, "{");
        const bool is_namespace = tokens_is(tokens, at, "namespace") && brace < declaration.end;
        const size_t kept = scanner->prefix.size;

        if (!is_namespace && !(tokens_is(tokens, at, "extern") && brace == at + 2)) {
            read_declaration(scanner, &declaration);
            at = declaration.end + !declaration.body;
            continue;
        }
        if (is_namespace && brace > at + 1) {
            tokens_add_text(&scanner->prefix, tokens, at + 1, brace);
            text_add_string(&scanner->prefix, "::");
        }
        at = tokens_after(tokens, brace);
        scan(scanner, brace + 1, at - 1, depth + 1);
        scanner->prefix.size = kept;
        text_add(&scanner->prefix, "", 0);
    }
}

json_t *source_scan(const struct tokens *tokens)
{
    struct scanner scanner = {
        tokens, {tokens, json_object(), 0}, {0}, json_array(), json_object(), json_object()};

    for (int i = 0; i < tokens->count; i++) {
        if (!text_starts_with(tokens_at(tokens, i), "cudaMemcpyToSymbol"))
            continue;
        for (i += 2; tokens_is(tokens, i + 1, "::");)
            i += 2;
        json_object_set_new(scanner.set_by_host, tokens_at(tokens, i), json_null());
    }
    scan(&scanner, 0, tokens->count, 0);
    json_decref(scanner.types.named);
    json_decref(scanner.set_by_host);
    text_free(&scanner.prefix);
    return json_pack("{so so}", "kernels", scanner.kernels, "constants", scanner.constants);
}
