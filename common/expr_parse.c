/* Recursive descent, loosest first: ?:, or, and, not, comparison, + -, * / // %, sign, operand.
 * Each step returns NULL once it has recorded an error. */
#include "common/expr.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/spelling.h"

struct parser {
    const char *at;
    const struct expr_scope *scope;
    int depth;
    struct error *err;
};

struct operation {
    const char *word;
    enum expr_op op;
    int operands; /* of a function; 0 for two or more */
};

typedef struct expr *parse_step(struct parser *parser);

static const struct operation functions[] = {
    {"min", OP_MIN, 0},   {"max", OP_MAX, 0},
    {"abs", OP_ABS, 1},   {"floor", OP_FLOOR, 1},
    {"ceil", OP_CEIL, 1}, {"round", OP_ROUND, 1},
    {"sqrt", OP_SQRT, 1}, {"ceil_div", OP_CEIL_DIVIDE, 2},
};

static parse_step parse_choice, parse_operand;

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static bool take(struct parser *parser, const char *word)
{
    const size_t size = strlen(word);

    parser->at += strspn(parser->at, " \t\r\n");
    if (strncmp(parser->at, word, size) != 0 ||
        (is_name_character(word[0]) && is_name_character(parser->at[size])))
        return false;
    parser->at += size;
    return true;
}

static struct expr *expected(struct parser *parser, const char *what)
{
    if (*parser->at)
        error_record(parser->err, ERR_INVALID, "expected %s at \"%.20s\"", what, parser->at);
    else
        error_record(parser->err, ERR_INVALID, "expected %s at the end", what);
    return NULL;
}

static struct expr *closed_by(struct parser *parser, const char *bracket, struct expr *inner)
{
    if (!inner || take(parser, bracket))
        return inner;
    return expected(parser, word_printf("\"%s\"", bracket).text);
}

static struct expr *node(struct parser *parser, struct expr expr)
{
    struct expr *made = arena_new(parser->scope->arena, 1, sizeof *made);

    *made = expr;
    return made;
}

static struct expr *unary(struct parser *parser, enum expr_op op, struct expr *a)
{
    return a ? node(parser, (struct expr){.op = op, .a = a}) : NULL;
}

static struct expr *binary(struct parser *parser, enum expr_op op, struct expr *a, struct expr *b)
{
    return a && b ? node(parser, (struct expr){.op = op, .a = a, .b = b}) : NULL;
}

static struct expr *constant(struct parser *parser, wide_int integer)
{
    return node(parser, (struct expr){.op = OP_NUMBER, .number = value_integer(integer)});
}

static struct expr *nested(struct parser *parser, parse_step *step)
{
    if (parser->depth == EXPR_MAX_DEPTH) {
        error_record(parser->err, ERR_INVALID, "it nests more than %d deep", EXPR_MAX_DEPTH);
        return NULL;
    }
    parser->depth++;
    struct expr *inner = step(parser);
    parser->depth--;
    return inner;
}

static struct word take_name(struct parser *parser)
{
    int size = 0;

    take(parser, "");
    while (is_name_character(parser->at[size]))
        size++;
    parser->at += size;
    return word_printf("%.*s", size, parser->at - size);
}

static struct expr *parse_number(struct parser *parser)
{
    const char *start = parser->at;
    const bool hexadecimal = start[0] == '0' && tolower((unsigned char)start[1]) == 'x';
    struct expr number = {.op = OP_NUMBER};

    while (is_name_character(*parser->at) || *parser->at == '.' ||
           (!hexadecimal && (*parser->at == '-' || *parser->at == '+') &&
            tolower((unsigned char)parser->at[-1]) == 'e'))
        parser->at++;
    const struct word text = word_printf("%.*s", (int)(parser->at - start), start);
    /* 1e12 is an integer: as a real it would quietly cost large sums their last digits. */
    const bool whole = hexadecimal || !strpbrk(text.text, ".-");
    const bool may_be_real = !hexadecimal && strpbrk(text.text, ".eE");
    if (parser->at - start < (ptrdiff_t)sizeof text.text &&
        ((whole && value_parse(text.text, SCALAR_U64, &number.number)) ||
         (may_be_real && value_parse(text.text, SCALAR_F64, &number.number))))
        return node(parser, number);
    error_record(parser->err, ERR_INVALID, "%s is not a number that fits 64 bits", text.text);
    return NULL;
}

static struct expr *unknown_name(struct parser *parser, const char *name)
{
    const struct expr_scope *scope = parser->scope;
    struct guess guess = {.typed = name};

    error_record(parser->err, ERR_INVALID, "unknown name \"%s\"; %s", name,
                 scope->name_count ? "the names known here are" : "no names are known here");
    for (int i = 0; i < scope->name_count; i++) {
        error_append(parser->err, "%s %s", i ? "," : "", scope->names[i].name);
        guess_offer(&guess, scope->names[i].name);
    }
    guess_append(guess, parser->err);
    return NULL;
}

static struct expr *length_of(struct parser *parser, const struct expr_name *buffer)
{
    return node(parser, (struct expr){.op = OP_LENGTH, .index = buffer->index});
}

static struct expr *parse_length(struct parser *parser)
{
    const struct word name = take_name(parser);
    const struct expr_name *found = expr_find_name(parser->scope, name.text);

    if (!found)
        return unknown_name(parser, name.text);
    if (found->element)
        return closed_by(parser, ")", length_of(parser, found));
    error_record(parser->err, ERR_INVALID, "len takes a buffer, and %s is not one", name.text);
    return NULL;
}

static struct expr *parse_operands(struct parser *parser, const struct operation *function)
{
    struct expr *result = nested(parser, parse_choice);
    int count = 1;

    for (; result && take(parser, ","); count++)
        result = binary(parser, function->op, result, nested(parser, parse_choice));
    if (!closed_by(parser, ")", result))
        return NULL;
    if (function->operands ? count == function->operands : count >= 2)
        return count == 1 ? unary(parser, function->op, result) : result;
    error_record(parser->err, ERR_INVALID, "%s takes %s", function->word,
                 function->operands ? word_count(function->operands, "value").text
                                    : "two values or more");
    return NULL;
}

static struct expr *parse_call(struct parser *parser, const char *name)
{
    struct guess guess = {.typed = name};

    if (text_equal(name, "len"))
        return parse_length(parser);
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (text_equal(name, functions[i].word))
            return parse_operands(parser, &functions[i]);
    error_record(parser->err, ERR_INVALID, "unknown function \"%s\"; the functions are len", name);
    guess_offer(&guess, "len");
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        error_append(parser->err, ", %s", functions[i].word);
        guess_offer(&guess, functions[i].word);
    }
    guess_append(guess, parser->err);
    return NULL;
}

/* The byte offset that "[index]" stands for. With no brackets, the index is 0. */
static struct expr *parse_index(struct parser *parser, struct expr *count, size_t stride)
{
    struct expr *index = take(parser, "[") ? closed_by(parser, "]", nested(parser, parse_choice))
                                           : constant(parser, 0);

    return binary(parser, OP_MULTIPLY, binary(parser, OP_INDEX, index, count),
                  constant(parser, stride));
}

static struct expr *parse_read(struct parser *parser, const struct expr_name *buffer)
{
    const struct field *field = buffer->element;

    if (!parser->scope->may_read_buffers) {
        error_record(parser->err, ERR_INVALID, "%s is a buffer: only len(%s) can be used here",
                     buffer->name, buffer->name);
        return NULL;
    }
    struct expr *offset = parse_index(parser, length_of(parser, buffer), field->size_bytes);
    while (offset && field->members) {
        const struct field *member =
            take(parser, ".") ? record_member(field, take_name(parser).text) : NULL;

        if (!member) {
            error_record(parser->err, ERR_INVALID, "%s must be followed by one of", field->name);
            for (int i = 0; i < field->member_count; i++)
                error_append(parser->err, " .%s", field->members[i].name);
            return NULL;
        }
        field = member;
        offset = binary(parser, OP_ADD, offset, constant(parser, field->offset));
        if (field->is_array && *parser->at != '[')
            return expected(parser, "an index in square brackets");
        if (field->is_array)
            offset = binary(parser, OP_ADD, offset,
                            parse_index(parser, constant(parser, field->count), field->size_bytes));
    }
    if (!offset)
        return NULL;
    return node(parser,
                (struct expr){OP_READ, offset, .index = buffer->index, .type = field->type});
}

/* -1e19 is past the integers though 1e19 is not, so it is a real, as -1e20 is. */
static struct expr *parse_negation(struct parser *parser)
{
    const char *after_digits = parser->at + strspn(parser->at, " \t\r\n0123456789_");
    struct expr *inner = nested(parser, parse_operand);

    if (inner && inner->op == OP_NUMBER && tolower((unsigned char)*after_digits) == 'e' &&
        !inner->number.is_real && !value_integer_fits(-inner->number.integer))
        inner->number = value_real(value_as_real(inner->number));
    return unary(parser, OP_NEGATE, inner);
}

static struct expr *parse_operand(struct parser *parser)
{
    if (take(parser, "-"))
        return parse_negation(parser);
    if (take(parser, "("))
        return closed_by(parser, ")", nested(parser, parse_choice));
    if (isdigit((unsigned char)*parser->at) || *parser->at == '.')
        return parse_number(parser);
    const struct word name = take_name(parser);
    if (!name.text[0])
        return expected(parser, "a number or a name");
    if (take(parser, "("))
        return parse_call(parser, name.text);
    const struct expr_name *found = expr_find_name(parser->scope, name.text);
    if (!found)
        return unknown_name(parser, name.text);
    if (found->element)
        return parse_read(parser, found);
    return node(parser, (struct expr){.op = OP_SLOT, .index = found->index});
}

static const struct operation *take_one_of(struct parser *parser,
                                           const struct operation *operations)
{
    for (; operations->word; operations++)
        if (take(parser, operations->word))
            return operations;
    return NULL;
}

static struct expr *parse_chain(struct parser *parser, const struct operation *operations,
                                parse_step *tighter)
{
    struct expr *left = tighter(parser);
    const struct operation *found;

    while (left && (found = take_one_of(parser, operations)))
        left = binary(parser, found->op, left, tighter(parser));
    return left;
}

static struct expr *parse_product(struct parser *parser)
{
    static const struct operation operations[] = {{"*", OP_MULTIPLY, 2},
                                                  {"//", OP_FLOOR_DIVIDE, 2},
                                                  {"/", OP_DIVIDE, 2},
                                                  {"%", OP_REMAINDER, 2},
                                                  {0}};

    return parse_chain(parser, operations, parse_operand);
}

static struct expr *parse_sum(struct parser *parser)
{
    static const struct operation operations[] = {{"+", OP_ADD, 2}, {"-", OP_SUBTRACT, 2}, {0}};

    return parse_chain(parser, operations, parse_product);
}

static struct expr *parse_comparison(struct parser *parser)
{
    static const struct operation operations[] = {{"==", OP_EQUAL, 2},
                                                  {"!=", OP_UNEQUAL, 2},
                                                  {"<=", OP_AT_MOST, 2},
                                                  {">=", OP_AT_LEAST, 2},
                                                  {"<", OP_LESS, 2},
                                                  {">", OP_GREATER, 2},
                                                  {0}};
    struct expr *left = parse_sum(parser);
    const struct operation *found = left ? take_one_of(parser, operations) : NULL;

    if (!found)
        return left;
    left = binary(parser, found->op, left, parse_sum(parser));
    if (!left || !take_one_of(parser, operations))
        return left;
    /* C and Python read a < b < c differently, so neither reading is safe. */
    error_record(parser->err, ERR_INVALID, "comparisons do not chain: join them with \"and\"");
    return NULL;
}

static struct expr *parse_not(struct parser *parser)
{
    if (take(parser, "not"))
        return unary(parser, OP_NOT, nested(parser, parse_not));
    return parse_comparison(parser);
}

static struct expr *parse_and(struct parser *parser)
{
    static const struct operation operations[] = {{"and", OP_AND, 2}, {0}};

    return parse_chain(parser, operations, parse_not);
}

static struct expr *parse_choice(struct parser *parser)
{
    static const struct operation operations[] = {{"or", OP_OR, 2}, {0}};
    struct expr *condition = parse_chain(parser, operations, parse_and);

    if (!condition || !take(parser, "?"))
        return condition;
    struct expr *yes = closed_by(parser, ":", nested(parser, parse_choice));
    struct expr *no = yes ? nested(parser, parse_choice) : NULL;
    return no ? node(parser, (struct expr){.op = OP_CHOOSE, condition, yes, no}) : NULL;
}

/* JSON's 1e12 is an integer too, as it is inside a string. */
static struct word literal_of(const json_t *json)
{
    struct value whole;

    if (json_to_value(json, json_is_boolean(json) ? SCALAR_BOOL : SCALAR_I64, &whole))
        return value_show(whole);
    return json_brief(json);
}

bool expr_parse(const json_t *json, const struct expr_scope *scope, const struct expr **expr,
                struct error *err)
{
    const struct word literal = literal_of(json);
    const char *source = json_is_string(json) ? json_string_value(json) : literal.text;
    struct parser parser = {source, scope, 0, err};

    if (!json_is_string(json) && !json_is_number(json) && !json_is_boolean(json))
        return error_set(err, ERR_INVALID, "%s must be a number, or an expression in a string",
                         literal.text);
    if (strlen(source) > EXPR_MAX_CHARACTERS)
        return error_set(err, ERR_INVALID, "an expression has at most %d characters",
                         EXPR_MAX_CHARACTERS);
    struct expr *root = parse_choice(&parser);
    if (root && take(&parser, "") && *parser.at)
        root = expected(&parser, "one of + - * / // % == != < <= > >= and or ?");
    if (!root) {
        error_blame(err, json);
        return error_prefix(err, "in \"%.100s\"", source);
    }
    root->source = arena_string(scope->arena, source);
    *expr = root;
    return true;
}

const struct expr_name *expr_find_name(const struct expr_scope *scope, const char *name)
{
    for (int i = 0; i < scope->name_count; i++)
        if (text_equal(scope->names[i].name, name))
            return &scope->names[i];
    return NULL;
}

bool expr_check_new_name(const struct expr_scope *scope, const char *name, struct error *err)
{
    static const char *const keywords[] = {"and", "or", "not", NULL};

    if (!text_is_identifier(name) || names_find(keywords, name) >= 0)
        return error_set(err, ERR_INVALID,
                         "\"%.70s\" cannot be a name: use up to 63 letters, digits and "
                         "underscores, not beginning with a digit, and none of and, or, not",
                         name);
    return !expr_find_name(scope, name) ||
           error_set(err, ERR_INVALID, "the name \"%s\" is already in use", name);
}

uint64_t expr_buffers(const struct expr *expr, enum expr_op op)
{
    if (!expr)
        return 0;
    return (expr->op == op ? UINT64_C(1) << expr->index : 0) | expr_buffers(expr->a, op) |
           expr_buffers(expr->b, op) | expr_buffers(expr->c, op);
}
