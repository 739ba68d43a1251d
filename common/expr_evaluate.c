#include "common/expr.h"

#include <math.h>

static bool evaluate(const struct expr *expr, const struct expr_values *values,
                     struct value *result, struct error *err);

static bool overflow(struct error *err)
{
    return error_set(err, ERR_UNIT, "an integer overflows 64 bits");
}

static bool give_integer(wide_int integer, struct value *result, struct error *err)
{
    *result = value_integer(integer);
    return value_integer_fits(integer) || overflow(err);
}

static bool give_rounded(double real, struct value *result, struct error *err)
{
    if (!value_convert(value_real(real), SCALAR_I64, result))
        return error_set(err, ERR_UNIT, "%s does not round to an exact integer",
                         value_show(value_real(real)).text);
    return true;
}

static bool apply_unary(enum expr_op op, struct value a, struct value *result, struct error *err)
{
    const bool negate = op == OP_NEGATE || (op == OP_ABS && value_as_real(a) < 0);

    if (op == OP_NOT)
        return give_integer(!value_is_true(a), result, err);
    if (op == OP_SQRT) {
        *result = value_real(sqrt(value_as_real(a)));
        return !(value_as_real(a) < 0) || error_set(err, ERR_UNIT, "sqrt of a negative number");
    }
    if (!a.is_real)
        return give_integer(negate ? -a.integer : a.integer, result, err);
    if (op == OP_FLOOR || op == OP_CEIL)
        return give_rounded(op == OP_FLOOR ? floor(a.real) : ceil(a.real), result, err);
    if (op == OP_ROUND)
        return give_rounded(round(a.real), result, err);
    *result = value_real(negate ? -a.real : a.real);
    return true;
}

static wide_int floor_divide(wide_int a, wide_int b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static bool apply_to_integers(enum expr_op op, wide_int a, wide_int b, struct value *result,
                              struct error *err)
{
    wide_int product;

    switch (op) {
    case OP_ADD:
        return give_integer(a + b, result, err);
    case OP_SUBTRACT:
        return give_integer(a - b, result, err);
    case OP_MULTIPLY:
        return __builtin_mul_overflow(a, b, &product) ? overflow(err)
                                                      : give_integer(product, result, err);
    case OP_FLOOR_DIVIDE:
        return give_integer(floor_divide(a, b), result, err);
    case OP_CEIL_DIVIDE:
        return give_integer(-floor_divide(-a, b), result, err);
    default:
        return give_integer(a - floor_divide(a, b) * b, result, err);
    }
}

static double apply_to_reals(enum expr_op op, double a, double b)
{
    switch (op) {
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_DIVIDE:
        return a / b;
    case OP_FLOOR_DIVIDE:
        return floor(a / b);
    case OP_CEIL_DIVIDE:
        return ceil(a / b);
    default:
        return fmod(a, b) + (fmod(a, b) != 0 && (a < 0) != (b < 0) ? b : 0);
    }
}

static bool holds(enum expr_op comparison, int order)
{
    switch (comparison) {
    case OP_EQUAL:
        return order == 0;
    case OP_UNEQUAL:
        return order != 0;
    case OP_LESS:
        return order == -1;
    case OP_AT_MOST:
        return order == -1 || order == 0;
    case OP_GREATER:
        return order == 1;
    default:
        return order == 1 || order == 0;
    }
}

static bool apply_binary(enum expr_op op, struct value a, struct value b, struct value *result,
                         struct error *err)
{
    if (op >= OP_EQUAL)
        return give_integer(holds(op, value_order(a, b)), result, err);
    if (op == OP_MIN || op == OP_MAX) {
        const int order = value_order(a, b);

        *result = order == VALUE_UNORDERED        ? value_real(NAN)
                  : (order < 0) == (op == OP_MIN) ? a
                                                  : b;
        return true;
    }
    if (op == OP_INDEX)
        return (value_convert(a, SCALAR_U64, result) && result->integer < b.integer) ||
               error_set(err, ERR_UNIT, "there is no index %s among %s elements",
                         value_show(a).text, value_show(b).text);
    if (op >= OP_DIVIDE && !value_is_true(b))
        return error_set(err, ERR_UNIT, "division by zero");
    if (!a.is_real && !b.is_real && op != OP_DIVIDE)
        return apply_to_integers(op, a.integer, b.integer, result, err);
    *result = value_real(apply_to_reals(op, value_as_real(a), value_as_real(b)));
    return !isinf(result->real) || isinf(value_as_real(a)) || isinf(value_as_real(b)) ||
           error_set(err, ERR_UNIT, "a real number overflows");
}

bool expr_count(const struct expr_values *values, int buffer, int64_t *count, struct error *err)
{
    *count = values->counts[buffer];
    return !values->count || values->count(values->context, buffer, count, err);
}

static bool give_count(const struct expr_values *values, int buffer, struct value *result,
                       struct error *err)
{
    int64_t count;

    return expr_count(values, buffer, &count, err) && give_integer(count, result, err);
}

static bool read_scalar(const struct expr *expr, const struct expr_values *values, wide_int offset,
                        struct value *result, struct error *err)
{
    unsigned char bytes[8];

    if (!values->read(values->context, expr->index, (int64_t)offset, bytes, scalar_size(expr->type),
                      err))
        return false;
    *result = scalar_load(expr->type, bytes);
    return true;
}

static bool evaluate(const struct expr *expr, const struct expr_values *values,
                     struct value *result, struct error *err)
{
    struct value a = {0}, b = {0};

    if (expr->a && !evaluate(expr->a, values, &a, err))
        return false;
    switch (expr->op) {
    case OP_NUMBER:
        *result = expr->number;
        return true;
    case OP_SLOT:
        *result = values->slots[expr->index];
        return true;
    case OP_LENGTH:
        return give_count(values, expr->index, result, err);
    case OP_READ:
        return read_scalar(expr, values, a.integer, result, err);
    case OP_CHOOSE:
        return evaluate(value_is_true(a) ? expr->b : expr->c, values, result, err);
    case OP_AND:
    case OP_OR:
        if (value_is_true(a) == (expr->op == OP_AND) && !evaluate(expr->b, values, &a, err))
            return false;
        return give_integer(value_is_true(a), result, err);
    default:
        if (!expr->b)
            return apply_unary(expr->op, a, result, err);
        return evaluate(expr->b, values, &b, err) && apply_binary(expr->op, a, b, result, err);
    }
}

bool expr_evaluate(const struct expr *expr, const struct expr_values *values, struct value *result,
                   struct error *err)
{
    return evaluate(expr, values, result, err) || error_prefix(err, "in \"%.100s\"", expr->source);
}

bool expr_evaluate_between(const struct expr *expr, const struct expr_values *values,
                           const char *what, wide_int least, wide_int greatest, wide_int *result,
                           struct error *err)
{
    struct value value, whole;

    if (!expr_evaluate(expr, values, &value, err))
        return false;
    if ((value_convert(value, SCALAR_I64, &whole) || value_convert(value, SCALAR_U64, &whole)) &&
        whole.integer >= least && whole.integer <= greatest) {
        *result = whole.integer;
        return true;
    }
    return error_set(err, ERR_UNIT, "%s \"%.100s\" is %s, but must be a whole number from %s to %s",
                     what, expr->source, value_show(value).text,
                     value_show(value_integer(least)).text,
                     value_show(value_integer(greatest)).text);
}
