#include "workunits/cpu_source.h"

#include <ctype.h>
#include <string.h>

/* A name, a number, a literal, or one other character. It is empty at the end of the source. */
struct token {
    const char *start, *end;
    bool is_in_library; /* as opposed to the app's own files */
};

struct translation {
    struct text *out;
    const char *copied; /* the source before this has been dealt with */
    struct source_traits *traits;
    bool has_volatile, has_shared;
};

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c & 0x80;
}

static bool is(struct token token, const char *text)
{
    const size_t size = (size_t)(token.end - token.start);

    return *token.start == *text && strncmp(token.start, text, size) == 0 && !text[size];
}

static const char *end_of_quoted(const char *at)
{
    const char quote = *at++;

    while (*at && *at != quote && *at != '\n')
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return at + (*at == quote);
}

/* `at` is the quote of R"tag(...)tag". */
static const char *end_of_raw(const char *at)
{
    const struct word ending = word_printf(")%.*s\"", (int)strcspn(at + 1, "(\n"), at + 1);
    const char *found = strstr(at, ending.text);

    return found ? found + strlen(ending.text) : at + strlen(at);
}

static const char *end_of_token(const char *start)
{
    const bool is_number = isdigit((unsigned char)*start);
    const char *at = start;

    if (*at == '"' || *at == '\'')
        return end_of_quoted(at);
    while (is_name_character(*at) || (is_number && (*at == '\'' || *at == '.')))
        at++;
    const struct token name = {start, at, false};
    if (*at == '"' &&
        (is(name, "R") || is(name, "LR") || is(name, "uR") || is(name, "UR") || is(name, "u8R")))
        return end_of_raw(at);
    return at > start || !*at ? at : at + 1;
}

/* In a line marker, the flag 3 after the file's name means a system header. */
static const char *skip_directive(const char *at, bool *is_in_library)
{
    const char *end = strchrnul(at, '\n'), *quote = memrchr(at, '"', (size_t)(end - at));

    if (quote && at[1] == ' ')
        *is_in_library = memchr(quote, '3', (size_t)(end - quote));
    return end;
}

static struct token next(struct token token)
{
    const char *at = token.end;

    while (isspace((unsigned char)*at) || *at == '#')
        at = *at == '#' ? skip_directive(at, &token.is_in_library) : at + 1;
    return (struct token){at, end_of_token(at), token.is_in_library};
}

/* The token itself, or the bracket that closes it. */
static struct token last_of(struct token token)
{
    for (int depth = 0; *token.start; token = next(token)) {
        depth += !!strchr("([{", *token.start) - !!strchr(")]}", *token.start);
        if (depth <= 0)
            break;
    }
    return token;
}

static bool is_thrice(struct token token, const char *text)
{
    return is(token, text) && is(next(token), text) && is(next(next(token)), text);
}

static void copy_until(struct translation *translation, const char *end)
{
    text_add(translation->out, translation->copied, (size_t)(end - translation->copied));
    translation->copied = end;
}

static void replace(struct translation *translation, struct token token, const char *text)
{
    copy_until(translation, token.start);
    text_add_string(translation->out, text);
    translation->copied = token.end;
}

static bool ends_statement(struct token token)
{
    return !*token.start || strchr(";{}", *token.start);
}

/* From `k<<<grid, block>>>(arguments)` to `k(arguments), lull_launch_from_a_kernel()`. Returns the
 * last token that it has dealt with. Anything else is left for the compiler to refuse. */
static struct token translate_launch(struct translation *translation, struct token first)
{
    struct token closing = first;

    while (!is_thrice(closing, ">") || !is(next(next(next(closing))), "(")) {
        if (!*closing.start || is(closing, ";"))
            return closing;
        closing = next(last_of(closing));
    }
    const struct token arguments = next(next(next(closing))), last = last_of(arguments);
    for (struct token token = first; token.start < arguments.start; token = next(token))
        replace(translation, token, "");
    copy_until(translation, last.end);
    text_add_string(translation->out, ", lull_launch_from_a_kernel()");
    translation->traits->has_host_code = true;
    return last;
}

/* Whether the declaration that goes on from here has both `extern` and `__shared__`. */
static bool is_dynamic_shared(struct token first)
{
    const char *other = is(first, "extern") ? "__shared__" : "extern";

    for (struct token token = first; !ends_statement(token); token = next(token))
        if (is(token, other))
            return true;
    return false;
}

/* From `extern __shared__ T name[]` to `static thread_local T (&name)[] = lull::dynamic_shared()`,
 * for each array in the declaration. */
static struct token translate_dynamic_shared(struct translation *translation, struct token token)
{
    bool has_array = false;

    for (;; token = next(last_of(token))) {
        if (has_array && (is(token, ",") || is(token, ";"))) {
            copy_until(translation, token.start);
            text_add_string(translation->out, " = lull::dynamic_shared()");
            has_array = false;
        }
        if (ends_statement(token))
            return token;
        translation->has_volatile |= is(token, "volatile");
        if (is(token, "extern") || is(token, "__shared__")) {
            replace(translation, token, is(token, "extern") ? "static" : "thread_local");
        } else if (is_name_character(*token.start) && is(next(token), "[") &&
                   !is(next(next(token)), "[")) {
            copy_until(translation, token.start);
            text_add_string(translation->out, "(&");
            copy_until(translation, token.end);
            text_add_string(translation->out, ")");
            has_array = true;
        }
    }
}

static struct token translate(struct translation *translation, struct token before,
                              struct token token)
{
    if ((is(token, "extern") || is(token, "__shared__")) && is_dynamic_shared(token)) {
        translation->has_shared = true;
        return translate_dynamic_shared(translation, token);
    }
    /* A block stays on one CPU thread from start to end. */
    if (is(token, "__shared__")) {
        translation->has_shared = true;
        replace(translation, token, "thread_local");
    }
    if (token.is_in_library)
        return token;
    if (is_thrice(token, "<") && !is(before, "operator"))
        return translate_launch(translation, token);
    if (is(token, "__noinline__"))
        replace(translation, token, "");
    translation->traits->has_host_code |= is(token, "main") && is(next(token), "(");
    translation->traits->has_assembly |= is(token, "asm") || is(token, "__asm__");
    translation->has_volatile |= is(token, "volatile") && !is(before, "asm");
    return token;
}

bool cpu_source_translate(const char *preprocessed, struct text *translated,
                          struct source_traits *traits, struct error *err)
{
    struct translation translation = {translated, preprocessed, .traits = traits};
    struct token before = {preprocessed, preprocessed, false}, token;

    *traits = (struct source_traits){0};
    while (*(token = next(before)).start)
        before = translate(&translation, before, token);
    copy_until(&translation, token.end);
    /* Volatile shared memory is how code counts on a warp's threads running in step. On the CPU
     * they take turns, so that code would compile and give wrong results. */
    return !translation.has_volatile || !translation.has_shared ||
           error_set(err, ERR_INVALID,
                     "it uses both volatile and __shared__, so it may count on a warp's threads "
                     "running in step, which on a CPU they do not; use __syncwarp() instead");
}
