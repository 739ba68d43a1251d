/* An input is an expression, or "=" and the JSON that stands for one. */
#include <stdlib.h>
#include <string.h>

#include "common/expr.h"
#include "tests/fuzz/fuzz.h"

static const int64_t counts[] = {3, 2, 0, INT64_C(1) << 35};
static struct field elements[COUNT_OF(counts)];
static const struct expr_name names[] = {
    {"n", 0, NULL},
    {"top", 1, NULL},
    {"low", 2, NULL},
    {"x", 3, NULL},
    {"huge", 4, NULL},
    {"b", 0, &elements[0]},
    {"cells", 1, &elements[1]},
    {"none", 2, &elements[2]},
    {"f", 3, &elements[3]},
};

static void declare_buffers(void)
{
    static const char *const declarations[] = {
        "{'type': 'i16'}",
        "{'fields': {'ok': 'bool', 'mass': 'f32', 'id': 'u64', 'at': {'type': 'i8', 'count': 3},"
        " 'in': {'count': 2, 'fields': {'a': 'u8', 'v': {'type': 'i64', 'count': 2}}}}}",
        "{'type': 'u32'}", "{'type': 'f64'}"};
    static struct arena arena;
    struct error err;

    for (size_t i = 0; i < COUNT_OF(elements) && !elements[i].name; i++) {
        json_t *json = fuzz_json(declarations[i]);

        REQUIRE_OK(record_read(json, "element", &arena, &elements[i], &err), err);
        json_decref(json);
    }
}

static bool is_a_scalar(const struct field *field, size_t offset, size_t size)
{
    for (int i = 0; i < field->member_count; i++) {
        const struct field *member = &field->members[i];

        if (offset >= member->offset &&
            offset < member->offset + member->size_bytes * member->count)
            return is_a_scalar(member, (offset - member->offset) % member->size_bytes, size);
    }
    return !field->members && offset == 0 && size == field->size_bytes;
}

/* A read is of one whole scalar within its buffer. Among the values are a NaN and the infinities.
 */
static bool read_buffer(void *context, int buffer, int64_t offset, void *bytes, size_t size,
                        struct error *err)
{
    static const uint64_t words[] = {0x7ff8000000000000,
                                     0x7ff000007f800000,
                                     0xfff0000000000000,
                                     0x7ff0000000000000,
                                     0x8000000000000000,
                                     UINT64_MAX,
                                     1};
    const struct field *element = &elements[buffer];

    (void)context;
    (void)err;
    REQUIRE(offset >= 0 && offset / (int64_t)element->size_bytes < counts[buffer]);
    REQUIRE(is_a_scalar(element, (size_t)offset % element->size_bytes, size));
    memcpy(bytes, &words[(size_t)offset / size % COUNT_OF(words)], size);
    return true;
}

static void check_bounds(const struct expr *expr, const struct expr_values *values,
                         struct value value)
{
    struct error err = {0};
    wide_int whole;

    if (fuzz_outcome(expr_evaluate_between(expr, values, "it", -5, UINT64_MAX - 1, &whole, &err),
                     &err))
        REQUIRE(whole >= -5 && whole < UINT64_MAX && value_order(value_integer(whole), value) == 0);
    else
        REQUIRE(value.is_real || value.integer < -5 || value.integer == UINT64_MAX);
}

static bool evaluate(const struct expr *expr, struct value *value)
{
    const struct value slots[] = {value_integer(7), value_integer(UINT64_MAX),
                                  value_integer(INT64_MIN), value_real(-2.5), value_real(1e308)};
    const struct expr_values values = {slots, counts, .read = read_buffer};
    struct error err = {0};

    if (!fuzz_outcome(expr_evaluate(expr, &values, value, &err), &err)) {
        REQUIRE(err.code == ERR_UNIT);
        return false;
    }
    REQUIRE(value->is_real || value_integer_fits(value->integer));
    check_bounds(expr, &values, *value);
    return true;
}

static bool reads_a_buffer(const struct expr *expr)
{
    return expr && (expr->op == OP_READ || reads_a_buffer(expr->a) || reads_a_buffer(expr->b) ||
                    reads_a_buffer(expr->c));
}

/* Brackets and spaces around an expression change nothing, short of the limits. */
static void check_in_brackets(const struct expr *expr, const struct expr_scope *scope)
{
    json_t *json = json_sprintf("( %s\n)", expr->source);
    struct value value, again;
    const struct expr *outer;
    struct error err = {0};
    const bool has_value = evaluate(expr, &value);

    if (expr_parse(json, scope, &outer, &err))
        REQUIRE(evaluate(outer, &again) == has_value &&
                (!has_value || fuzz_same_value(value, again)));
    else
        REQUIRE_OK(strstr(err.message, "at most") || strstr(err.message, "nests more"), err);
    json_decref(json);
}

static void check_accepted(const json_t *json, const struct expr *expr, struct expr_scope scope)
{
    struct value value, literal;
    const struct expr *unused;
    struct error err;

    REQUIRE(strlen(expr->source) <= EXPR_MAX_CHARACTERS);
    check_in_brackets(expr, &scope);
    if (json_is_number(json)) {
        literal = json_is_real(json) ? value_real(json_real_value(json))
                                     : value_integer(json_integer_value(json));
        REQUIRE(evaluate(expr, &value) && value_order(value, literal) == 0);
    }
    /* A unit's sizes are worked out where there is nothing to read from. */
    scope.may_read_buffers = false;
    REQUIRE(expr_parse(json, &scope, &unused, &err) == !reads_a_buffer(expr));
}

bool fuzz_one(struct input input)
{
    struct arena arena = {0};
    const struct expr_scope scope = {names, COUNT_OF(names), true, &arena};
    char *text = input_string(input);
    json_t *json = text[0] == '=' ? json_loads(text + 1, JSON_DECODE_ANY, NULL) : json_string(text);
    const struct expr *expr;
    struct error err = {0};

    declare_buffers();
    const bool ok = json && fuzz_outcome(expr_parse(json, &scope, &expr, &err), &err);
    if (ok)
        check_accepted(json, expr, scope);
    json_decref(json);
    free(text);
    arena_free(&arena);
    return ok;
}
