#include "common/quantity.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "common/file.h"

#define MINUTE_MS INT64_C(60000)
#define MOST_UNITS 7

struct unit {
    const char *spellings; /* with a space before and after each */
    int64_t size;
};

static const struct unit times[MOST_UNITS] = {
    {" ms millisecond milliseconds ", 1},       {" s sec secs second seconds ", 1000},
    {" m min mins minute minutes ", MINUTE_MS}, {" h hr hrs hour hours ", 60 * MINUTE_MS},
    {" d day days ", 1440 * MINUTE_MS},         {" w week weeks ", 10080 * MINUTE_MS}};
static const struct unit sizes[MOST_UNITS] = {{" k kb kib kilobyte kilobytes ", KIB},
                                              {" m mb mib megabyte megabytes ", MIB},
                                              {" g gb gib gigabyte gigabytes ", GIB},
                                              {" t tb tib terabyte terabytes ", 1024 * GIB}};
/* Mb/s would be bits, so these have no other case. */
static const struct unit rates[MOST_UNITS] = {
    {" kB/s KB/s KiB/s ", KIB}, {" MB/s MiB/s ", MIB}, {" GB/s GiB/s ", GIB}};
static const struct unit percents[MOST_UNITS] = {{" % percent ", 1}};
static const struct unit degrees[MOST_UNITS] = {{" c °c ° ℃ celsius ", 1}};
static const struct unit watts[MOST_UNITS] = {{" w watt watts ", 1}};

static const struct measure {
    const char *ending; /* of the name */
    const struct unit *units;
    int64_t size;
    const char *example;
} measures[] = {
    {"_ms", times, 1, "2s"},
    {"seconds", times, 1000, "5m"},
    {"days", times, 1440 * MINUTE_MS, "2w"},
    {"megabytes", sizes, MIB, "2 GB"},
    {"kilobytes_per_second", rates, KIB, "2 MB/s"},
    {"percent", percents, 1, NULL},
    {"celsius", degrees, 1, NULL},
    {"watts", watts, 1, NULL},
};

void quantity_read_number(const char *text, enum scalar type, struct number *number)
{
    const struct number_range range = {type, scalar_least(type), scalar_greatest(type)};

    number_read(text, false, &range, &(struct number_style){0}, number);
}

static const struct measure *find_measure(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(measures); i++) {
        const char *found = strstr(name, measures[i].ending);

        if (found && text_equal(found, measures[i].ending))
            return &measures[i];
    }
    return NULL;
}

static struct path trimmed(const char *text)
{
    struct path copy = path_printf("%s", text + strspn(text, " \t"));

    for (size_t size = strlen(copy.text); size && strchr(" \t\r\n", copy.text[size - 1]); size--)
        copy.text[size - 1] = '\0';
    return copy;
}

/* Cuts a unit off the end of `amount`, and gives its size; or with none, the measure's own. */
static int64_t take_unit(const struct measure *measure, char *amount)
{
    char *end = amount + strlen(amount);

    if (strcasestr(amount, "0x"))
        return measure->size;
    while (end > amount && !strchr("0123456789", end[-1]))
        end--;
    const struct word wanted = word_printf(" %s ", end + strspn(end, " "));
    for (const struct unit *unit = measure->units; unit->spellings; unit++) {
        if ((measure->units == rates ? strstr : strcasestr)(unit->spellings, wanted.text)) {
            *end = '\0';
            return unit->size;
        }
    }
    return measure->size;
}

/* `plain` is in units of `given`, and *number in units of `wanted`. */
static bool convert(const char *plain, int64_t given, int64_t wanted, int64_t *number)
{
    struct decimal decimal;

    if (!decimal_parse(plain, &decimal) || !value_integer_fits(decimal.digits))
        return false;
    decimal.digits *= given;
    if (!decimal_rescale(&decimal, 0) || decimal.digits % wanted)
        return false;
    *number = (int64_t)(decimal.digits / wanted);
    return *number == decimal.digits / wanted;
}

bool quantity_parse(const char *name, const char *text, int64_t least, int64_t greatest,
                    int64_t *number, struct error *err)
{
    const struct measure *measure = find_measure(name);
    struct path amount = trimmed(text);
    const int64_t wanted = measure ? measure->size : 1;
    const int64_t given = measure ? take_unit(measure, amount.text) : 1;
    /* In its own unit it is whole, so that 1,500 has one reading. In a larger one it has two. */
    const enum scalar type = given > wanted ? SCALAR_F64 : SCALAR_I64;
    struct number read;
    int64_t found;

    quantity_read_number(amount.text, type, &read);
    if (read.verdict == NUMBER_GOOD && convert(read.plain, given, wanted, &found) &&
        found >= least && found <= greatest) {
        *number = found;
        return true;
    }
    error_record(err, ERR_INVALID, "%s is \"%.60s\"", name, text);
    if (read.verdict == NUMBER_AMBIGUOUS || read.verdict == NUMBER_ROUNDED) {
        number_explain(amount.text, read.verdict, err);
        return false;
    }
    error_append(err, ", but takes a whole number from %" PRId64 " to %" PRId64, least, greatest);
    if (measure && measure->example)
        error_append(err, ", or as much with a unit, such as %s", measure->example);
    return false;
}
