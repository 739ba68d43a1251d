/* Tables of units, as people save them. Each gives the right units, or is refused with its cause.
 */
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/support.h"
#include "workunits/lineup.h"

#define CLEAN "size,temperature,max_steps\n64,1.5,1000000\n128,2.269,5\n"
#define CLEAN_UNITS "64 1.5 1000000 1 0|128 2.269 5 1 0"
#define LABELLED "size,note\n64,Zoë – €5\n"
#define LABELLED_UNITS "64 2 10 1 0 [Zoë – €5]"

/* `outcome` is the units, or for a refusal a part of the message. */
struct example {
    const char *table, *outcome;
    const char *flags[6]; /* names and values */
};

static void read_app(struct app *app)
{
    json_t *json = support_json(
        "{'format': 1, 'name': 'heat', 'params': {"
        " 'size': {'type': 'u32', 'min': 4, 'max': 65536},"
        " 'temperature': {'type': 'f64', 'min': -10, 'max': 5000, 'default': 2},"
        " 'max_steps': {'type': 'u32', 'default': 10}, 'seed': {'type': 'u64', 'default': 1},"
        " 'wrap': {'type': 'bool', 'default': false}}, 'require': ['size % 2 == 0'],"
        " 'buffers': {'r': {'role': 'result', 'fields': {'energy': 'f64'}}},"
        " 'plan': [{'fill': 'r'}]}");
    struct error err;

    *app = (struct app){0};
    if (!app_read(json, app, &err))
        fail_msg("%s", err.message);
    json_decref(json);
}

static bool add_units(struct lineup *lineup, struct text *units, struct error *err)
{
    const struct app *app = lineup->grid.app;
    struct unit unit;
    json_t *row;

    for (int64_t index = 0; index < lineup->unit_count; index++) {
        if (!lineup_unit(lineup, index, &row, &unit, err))
            return false;
        for (int i = 0; i < app->param_count; i++)
            text_printf(units, "%s%s", i ? " " : index ? "|" : "", value_show(unit.params[i]).text);
        for (size_t i = json_array_size(lineup->columns); i < json_array_size(row); i++)
            text_printf(units, " [%s]", json_string_value(json_array_get(row, i)));
        json_decref(row);
    }
    return true;
}

/* Gives the units, or else the message. */
static bool read_units(const struct example *example, size_t size, struct text *outcome)
{
    const char *operands[] = {"heat", "t", NULL};
    struct arguments arguments = {operands, .operand_count = 2};
    struct lineup lineup = {0};
    struct flag flags[3];
    struct error err;
    struct app app;
    FILE *file = fopen("t", "w");

    assert_int_equal(fwrite(example->table, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    for (size_t i = 0; i < COUNT_OF(flags) && example->flags[2 * i]; i++) {
        flags[i] = (struct flag){.name = example->flags[2 * i]};
        arguments.flags[arguments.flag_count++] =
            (struct given_flag){&flags[i], example->flags[2 * i + 1]};
    }
    read_app(&app);
    const bool ok = lineup_read(&app, &arguments, &lineup, &err) &&
                    lineup_check(&lineup, false, &err) && add_units(&lineup, outcome, &err);
    if (!ok)
        text_add_string(outcome, err.message);
    lineup_free(&lineup);
    app_free(&app);
    return ok;
}

static void check(const struct example *example, size_t size, bool is_good)
{
    struct text outcome = {0};
    const bool ok = read_units(example, size, &outcome);

    if (ok != is_good || (ok ? !text_equal(outcome.bytes, example->outcome)
                             : !strstr(outcome.bytes, example->outcome)))
        fail_msg("%.300s\ngave:   %.600s\nwanted: %.600s", example->table, outcome.bytes,
                 example->outcome);
    text_free(&outcome);
}

#define CHECK_ALL(is_good, ...)                                                                    \
    do {                                                                                           \
        const struct example examples[] = {__VA_ARGS__};                                           \
                                                                                                   \
        for (size_t i = 0; i < COUNT_OF(examples); i++)                                            \
            check(&examples[i], strlen(examples[i].table), is_good);                               \
    } while (0)
#define GIVES(...) CHECK_ALL(true, __VA_ARGS__)
#define REFUSED(...) CHECK_ALL(false, __VA_ARGS__)
#define CASE(table_, outcome_, ...)                                                                \
    {                                                                                              \
        .table = (table_), .outcome = (outcome_), .flags = { __VA_ARGS__ }                         \
    }
#define SAME(table) CASE(table, CLEAN_UNITS, NULL)
#define PLAIN(table, outcome) CASE(table, outcome, NULL)

static void separators_and_line_ends_make_no_difference(void **state)
{
    (void)state;
    GIVES(SAME(CLEAN), SAME("\xef\xbb\xbf" CLEAN),
          SAME("size,temperature,max_steps\r\n64,1.5,1000000\r\n128,2.269,5"),
          SAME("size,temperature,max_steps\r64,1.5,1000000\r128,2.269,5\r"),
          SAME("size\ttemperature\tmax_steps\n64\t1.5\t1000000\n128\t2.269\t5\n"),
          SAME("size;temperature;max_steps\n64;1.5;1000000\n128;2.269;5\n"),
          SAME("size|temperature|max_steps\n64|1.5|1000000\n128|2.269|5\n"),
          SAME("size  temperature max_steps\n 64\t1.5  1000000\n128 2.269 5 \n"),
          SAME("sep=;\r\nsize;temperature;max_steps\r\n64;1,5;1000000\r\n128;2,269;5\r\n"),
          SAME("\"sep=:\"\nsize:temperature:max_steps\n64:1.5:1000000\n128:2.269:5\n"),
          SAME("\"size\", \"temperature\", max_steps\n\"64\", 1.5\xc2\xa0,1000000\n128,2.269,5\n"),
          SAME("size,temperature,max_steps,,\n64,1.5,1000000,,\n128,2.269,5,,\n,,,,\n"),
          SAME("size,temperature,max_steps\n64,1.5,1000000,\n128,2.269,5,\n"),
          SAME(",size,,temperature,max_steps\n,64,,1.5,1000000\n,128,,2.269,5\n"),
          SAME("\n\nsize,temperature,max_steps\n\n64,1.5,1000000\n , ,\n  \n128,2.269,5\n\n"));
}

static void check_encoded(const char *encoding, const char *table, const char *units)
{
    iconv_t converter = iconv_open(encoding, "UTF-8");
    size_t left = strlen(table), room = 4 * left + 4;
    char *bytes = memory_new(room, 1), *from = (char *)table, *to = bytes;

    assert_int_equal(iconv(converter, &from, &left, &to, &room), 0);
    check(&(struct example)CASE(bytes, units, "label", "note"), (size_t)(to - bytes), true);
    iconv_close(converter);
    free(bytes);
}

static void encodings_make_no_difference(void **state)
{
    static const char *const encodings[] = {"UTF-16", "UTF-16LE", "UTF-16BE",
                                            "UTF-32", "UTF-8",    "WINDOWS-1252"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(encodings); i++)
        check_encoded(encodings[i], LABELLED, LABELLED_UNITS);
    check_encoded("UTF-16BE", "\xef\xbb\xbf" LABELLED, LABELLED_UNITS);
    check_encoded("UTF-16", "[{\"size\": 64, \"note\": \"Zoë – €5\"}]", LABELLED_UNITS);
    GIVES(
        CASE("size,note\n4,\xe4\xe0\n", "4 2 10 1 0 [да]", "label", "note", "encoding", "cp1251"));
    REFUSED(CASE(CLEAN, "no encoding called \"klingon\"", "encoding", "klingon"),
            CASE("size\n4\xff\n", "t: line 2 is not valid utf-8", "encoding", "utf-8"));
    check(&(struct example)PLAIN("size\n4\n6\0\n", "line 3 holds a NUL"), 10, false);
}

/* Characters, line ends and values then fall across every boundary of what is read at a time. */
static void long_tables_are_read_whole(void **state)
{
    struct text csv = {0}, lines = {0}, columns = {0}, notes = {0}, units = {0};

    (void)state;
    text_add_string(&csv, "seed,size,note\r\n");
    for (int i = 0; i < 3000; i++) {
        const struct word seed = word_printf("1844674407370955%04d", i % 1600);
        const struct word note = word_printf("😀€%.*s", i % 7, "abcdefg");

        text_printf(&csv, "%s,4,%s\r\n", seed.text, note.text);
        text_printf(&lines, "{\"note\":\"%s\",\"seed\":%s,\"size\":4}\n", note.text, seed.text);
        text_printf(&columns, "%s\"%d\":%s", i ? "," : "{\"seed\":{", i, seed.text);
        text_printf(&notes, "%s\"%s\"", i ? "," : "},\"note\":[", note.text);
        text_printf(&units, "%s4 2 10 %s 0 [%s]", i ? "|" : "", seed.text, note.text);
    }
    text_printf(&columns, "%s]}", notes.bytes);
    check_encoded("UTF-8", csv.bytes, units.bytes);
    check_encoded("UTF-16", csv.bytes, units.bytes);
    GIVES(CASE(lines.bytes, units.bytes, "label", "note"),
          CASE(columns.bytes, units.bytes, "label", "note", "set", "size=4"));
    text_free(&csv);
    text_free(&lines);
    text_free(&columns);
    text_free(&notes);
    text_free(&units);
}

static void the_header_is_found_and_matched(void **state)
{
    (void)state;
    GIVES(SAME("Max Steps, TEMPERATURE ,Size\n1000000,1.5,64\n5,2.269,128\n"),
          SAME("size,temperature,\"max\nsteps\"\n64,1.5,1000000\n128,2.269,5\n"),
          SAME("Size and temperature, \"draft\n\n" CLEAN), SAME("[draft] sweep,,\n,,\n" CLEAN),
          SAME("Exported,2024-05-01\nsize,64\n\n" CLEAN), SAME("Lattice,,Run\n" CLEAN),
          SAME("# size and temperature\n" CLEAN "# 256,3,1\n#end\n"),
          SAME("# size temperature max_steps\n6.4e+01 1.5 1.0e+06\n1.28e+02 2.269 5.0e+00\n"),
          SAME(",size,temperature,max_steps\n0,64,1.5,1000000\n1,128,2.269,5\n"),
          SAME("\"\",Unnamed: 0,size,temperature,max_steps\n1,0,64,1.5,1e6\n2,1,128,2.269,5\n"),
          PLAIN("size,Remarks\n4,fine\n", "4 2 10 1 0"),
          CASE("size,temperature,max_steps,seed,seed 2\n4,3,5,6,7\n", "4 3 5 6 0", "set", "wrap=0"),
          PLAIN("Size sweep\nsize\n4\n\n6\n", "4 2 10 1 0|6 2 10 1 0"));
    REFUSED(
        PLAIN("size,temprature\n4,1\n",
              "t: line 1, column 2: the column \"temprature\" is unknown (did you mean "
              "\"temperature\"?); heat takes size, temperature, max_steps, seed, wrap. --label"),
        PLAIN("A title\nsiez;temperature (K)\n4;1\n", "line 2, column 1: the column \"siez\""),
        PLAIN("size,T\n4,\n4,2 K\n", "line 1, column 2: the column \"T\" is unknown; heat takes"),
        PLAIN("size,periodic\n4,TRUE\n", "the column \"periodic\" is unknown"),
        PLAIN("size\n4\n\nsize,seed\n6,1\n", "line 2: it looks like a row"),
        PLAIN("a,b,4\nwell,note,size\nc,d,6\n", "line 1: it looks like a row"),
        PLAIN("size,Size\n4,6\n", "line 1, column 2: \"Size\" repeats column 1"),
        PLAIN("64,1.5\n128,2\n", "it has no header: line 1 is \"64,1.5\""),
        PLAIN("64,1.5,1\n" CLEAN,
              "line 1: it looks like a row, but is above the header, on line 2"),
        PLAIN("size,temperature\ncells,K\n4,1\n", "line 2, column 1: size is \"cells\""),
        PLAIN("size,temperature\n,\n", "it has no rows"), PLAIN("", "t: it is empty"),
        PLAIN("temperature\n1\n", "line 2: heat needs a value for size"),
        PLAIN("PK\3\4 and so on",
              "a workbook (.xlsx or .ods) or a zip file: save the sheet as CSV"),
        PLAIN("\xd0\xcf\x11\xe0\xa1", "save the sheet as CSV"));
}

static void numbers_are_read_as_written(void **state)
{
    (void)state;
    GIVES(SAME("size,temperature,max_steps\n64.0,15e-1,1e6\n1.28E+02,+2.269,5.000\n"),
          SAME("size,temperature,max_steps\n64,1.5,\"1,000,000\"\n128,2.269,5\n"),
          SAME("size,temperature,max_steps\n64,\"1,5\",1000000\n128,\"2,269\",5\n"),
          SAME("size;temperature;max_steps\n64;1,5;1.000.000\n128;2,269;5,0\n"),
          SAME("size;temperature;max_steps\n64;1,5;1\u00a0000\u00a0000\n128;2,269;5\n"),
          SAME("size\ttemperature\tmax_steps\n0x40\t1,5\t1'000'000\n128\t2,269\t5\n"),
          PLAIN("size,max_steps\n\"1,024\",\"10,00,000\"\n", "1024 2 1000000 1 0"),
          PLAIN("size;temperature\n1.024;1.234,5\n", "1024 1234.5 10 1 0"),
          PLAIN("size;seed\n4;1.000.000\n4;2.000\n", "4 2 10 1000000 0|4 2 10 2000 0"),
          PLAIN("size;seed\n4;1,000,000\n4;2,000\n", "4 2 10 1000000 0|4 2 10 2000 0"),
          PLAIN("size;temperature\n4;7,125\n", "4 7.125 10 1 0"),
          PLAIN("size,temperature\n4,\u22121.0D-3\n", "4 -0.001 10 1 0"),
          CASE("temperature\n2,5\n3\n", "4 2.5 10 1 0|4 3 10 1 0", "set", "size=4"),
          PLAIN("size,temperature,max_steps\n4,,\n", "4 2 10 1 0"),
          PLAIN("size,wrap\n4,TRUE\n4,False\n4,yes\n4,0\n",
                "4 2 10 1 1|4 2 10 1 0|4 2 10 1 1|4 2 10 1 0"));
    REFUSED(PLAIN("size\n4\n2\n",
                  "t: line 3, column 1: size is \"2\", but heat takes a whole number "
                  "from 4 to 65536"),
            PLAIN("size\n4\n5\n", "t: line 3: heat requires size % 2 == 0"),
            PLAIN("size,seed\n,1\n", "line 2, column 1: size is empty, and has no default"),
            PLAIN("size,temperature\n4,NaN\n", "line 2, column 2: temperature is \"NaN\""),
            PLAIN("size,temperature\n4,2 K\n", "temperature is \"2 K\""),
            PLAIN("size,temperature\n4,50%\n", "temperature is \"50%\""),
            PLAIN("size,temperature\n4,1.5.2024\n", "temperature is \"1.5.2024\""),
            PLAIN("size\ttemperature\n4,\t1.125\n", "size is \"4,\""),
            PLAIN("size,seed\n4,1 2\n", "seed is \"1 2\""),
            PLAIN("size,seed\n4,\"1,00,0\"\n", "seed is \"1,00,0\""),
            PLAIN("size,seed\n#N/A,1\n", "size is \"#N/A\""),
            PLAIN("size,seed\n#4,1\n", "size is \"#4\""),
            PLAIN("size,wrap\n4,2\n", "wrap is \"2\", but heat takes true or false"));
}

static void a_number_with_two_readings_needs_a_flag(void **state)
{
    const char *comma = "size;temperature\n4;1,234\n", *point = "size;temperature\n4;1.234\n";

    (void)state;
    REFUSED(
        PLAIN(comma, "line 2, column 2: temperature is \"1,234\", which is 1234 with a decimal "
                     "point, but 1.234 with a decimal comma: say which, with --decimal"),
        PLAIN(point, "which is 1.234 with a decimal point, but 1234 with a decimal comma"),
        PLAIN("size,temperature\n4,\"1,234\"\n", "--decimal"),
        PLAIN("size\tseed\n4\t1.000\n", "--decimal"),
        PLAIN("size;temperature\n4;1.5\n4;2,5\n4;1,250\n", "line 4, column 2"),
        PLAIN("size\ttemperature\tseed\n4\t7,125\t1,000\n", "column 3: seed is \"1,000\", which"),
        CASE("size;temperature\n4;1.5\n", "(the table's decimal mark is a comma)", "decimal",
             "comma"));
    GIVES(
        CASE(comma, "4 1.234 10 1 0", "decimal", "comma"),
        CASE(comma, "4 1234 10 1 0", "decimal", "point"),
        CASE(point, "4 1234 10 1 0", "decimal", ","),
        PLAIN("size;temperature\n4;1,234\n4;0,5\n", "4 1.234 10 1 0|4 0.5 10 1 0"),
        CASE("size,temperature,note\n4,1.234,\"0,5\"\n", "4 1.234 10 1 0 [0,5]", "label", "note"));
}

static void no_integer_is_rounded(void **state)
{
    (void)state;
    GIVES(PLAIN("size,seed\n4,9007199254740993\n4,\"18,446,744,073,709,551,615\"\n",
                "4 2 10 9007199254740993 0|4 2 10 18446744073709551615 0"),
          PLAIN("size,seed\n4,1E+18\n4,2.50E+12\n4,1.23457e15\n",
                "4 2 10 1000000000000000000 0|4 2 10 2500000000000 0|4 2 10 1234570000000000 0"),
          PLAIN("[{\"size\":4,\"seed\":18446744073709551615},{\"size\":4.0,\"seed\":1.25e12}]",
                "4 2 10 18446744073709551615 0|4 2 10 1250000000000 0"));
    REFUSED(
        PLAIN("size,seed\n4,1.5\n", "seed is \"1.5\", but heat takes a whole number"),
        PLAIN("size,seed\n4,1.234\n", "but heat takes a whole number"),
        PLAIN("size,seed\n4,18446744073709551616\n", "but heat takes a whole number"),
        PLAIN("size,seed\n4,-1\n", "but heat takes a whole number"),
        PLAIN("size,seed\n4,1.23457E+15\n", "\"1.23457E+15\", which seems to have been rounded"),
        PLAIN("size;seed\n4;1,23457E+15\n", "rounded"),
        PLAIN("size,seed\n4,1.23457e+06\n", "rounded"),
        PLAIN("size,seed\n4,9007199254740992.0\n", "rounded"),
        PLAIN("{\"size\":4,\"seed\":1000000000000000001.0}", "rounded"));
}

static void a_row_that_may_have_shifted_is_refused(void **state)
{
    (void)state;
    REFUSED(PLAIN("size,seed\n4,1,000,000\n",
                  "line 2, column 3: it has 4 cells, but the header names "
                  "2 (a cell with a comma"),
            PLAIN("size,max_steps,seed\n4,1,2\n4,1,500,\n", "line 3, column 4: it has 4 cells"),
            PLAIN(CLEAN "256,3", "line 4, column 3: it has 2 cells, but the header names 3"),
            PLAIN("size,,seed\n4,7,1\n", "line 2, column 2: \"7\" is in a column that has no name"),
            CASE("size,note\n4,\"a\n6,\"b\"\n", "line 2, column 2: a quote is not closed", "label",
                 "note"),
            CASE("size,note\n4,\"a\nb\"\n6,\"c\n", "line 4, column 2: a quote", "label", "note"));
}

static void totals_and_footnotes_are_no_units(void **state)
{
    (void)state;
    REFUSED(
        CASE("Probe;Size\r\na;64\r\nb;128\r\nSumme;192\r\nMittelwert;96\r\n",
             "line 4, column 1: \"Summe\" looks like a row of totals", "label", "probe"),
        PLAIN(",size\n0,64\n1,128\nTotal :,192\n,\n", "line 4, column 1: \"Total :\" looks like"),
        PLAIN("sample,size\na,64\n,\nFrom my notes,\n",
              "line 4, column 1: it has \"From my notes\", but no parameter or label"),
        PLAIN(",size\n0,64\n1,\n2,4\n", "line 3, column 1: it has \"1\", but no parameter"),
        CASE("[{\"name\":\"a\"}]", "line 1, row 1: it has \"a\", but no", "set", "size=4"),
        PLAIN("{\"size\":4,\"config\":{\"seed\":5}}", "the column \"config\" is unknown"),
        CASE("note,size,seed\na,4,\nnote,size,seed,wrap\nb,6,1,1\n",
             "line 2: it looks like a row, but is above the header", "label", "note"));
    GIVES(CASE("how,size\nsum,4\nmax,4\nmean,4\n",
               "4 2 10 1 0 [sum]|4 2 10 1 0 [max]|4 2 10 1 0 [mean]", "label", "how"),
          CASE("how,size\na,4\nsum,4\nb,4\n", "4 2 10 1 0 [a]|4 2 10 1 0 [sum]|4 2 10 1 0 [b]",
               "label", "how"),
          CASE("how,seed\na,4\nusual,\n", "4 2 10 4 0 [a]|4 2 10 1 0 [usual]", "label", "how",
               "set", "size=4"),
          PLAIN("unit,size,how,energy\n1,4,a,0\n2,4,sum,0\n", "4 2 10 1 0 [a]|4 2 10 1 0 [sum]"));
}

static void other_programs_and_languages_are_understood(void **state)
{
    (void)state;
    GIVES(PLAIN("size;wrap\n4;WAHR\n4;FAUX\n4;VERDADERO\n", "4 2 10 1 1|4 2 10 1 0|4 2 10 1 1"),
          PLAIN("size;temperature;seed\n4;2,5\u2009;1\u2009000\n", "4 2.5 10 1000 0"),
          PLAIN("event,cursor,unit,size,well,energy,reason\nfailed,1-7,3,4,A1,,it broke\n",
                "4 2 10 1 0 [A1]"),
          PLAIN("feed.event,cursor,unit,size,event,energy,reason\nvalid,1-7,3,4,A1,0,\n",
                "4 2 10 1 0 [A1]"));
    REFUSED(
        PLAIN("size;periodisch\n4;WAHR\n", "the column \"periodisch\" is unknown"),
        PLAIN("\"size\" \"seed\"\n\"1\" 4 5\n\"2\" 6 7\n", "(in R, with row.names = FALSE)"),
        PLAIN("size\tseed\n1\t4\t5\n",
              "line 2, column 3: it has 3 cells, but the header names 2; if"),
        PLAIN("\"\",\"size\",\"seed\"\n\"1\",4,NA\n", "(for the default, leave the cell empty)"));
}

static void labels_are_kept_and_flags_multiply(void **state)
{
    (void)state;
    GIVES(CASE("Well,size,My Note,junk\n#3,4,\"a, \"\"b\"\"\r\nc\",x\n007,6,5\" disk,y\n",
               "4 2 10 1 0 [a, \"b\"\nc] [#3]|6 2 10 1 0 [5\" disk] [007]", "label", "my_note",
               "label", "well", "ignore", "junk"),
          CASE("size\n4\n6\n", "4 3 10 7 0|4 3 10 8 0|6 3 10 7 0|6 3 10 8 0", "sweep", "seed=7..8",
               "set", "temperature=3"),
          CASE("size,seed\n4,5\n", "4 2 10 9 0", "set", "seed=9", "ignore", "seed"),
          PLAIN("unit,size,seed,well,energy\n3,4,5,'=A1,-1.5\n", "4 2 10 5 0 [=A1]"),
          PLAIN("{\"seq\":1,\"unit\":3,\"params\":{\"size\":4,\"seed\":\"5\"},\"labels\":{\"well\":"
                "\"A1\"},\"result\":{\"energy\":1}}\n",
                "4 2 10 5 0 [A1]"));
    REFUSED(CASE("size,seed\n4,5\n", "column 2: seed is given both by this column and by a flag",
                 "set", "seed=9"),
            CASE("size,sample\n4,a\n",
                 "no column \"smaple\" for --label (did you mean \"sample\"?)", "label", "smaple"),
            CASE("size,energy\n4,a\n", "a label cannot be called \"energy\"", "label", "energy"),
            CASE("size\n4\n", "t: line 2: unit 3: temperature is 6000", "sweep",
                 "temperature=0..6000:3000"),
            PLAIN("unit,size,sed,energy\n3,4,5,-1.5\n", "(did you mean \"seed\"?)"));
}

static void json_is_read_in_each_form(void **state)
{
    (void)state;
    GIVES(SAME("[{\"size\": 64, \"temperature\": 1.5, \"max_steps\": 1e6},\r\n"
               " {\"max_steps\": \"5\", \"temperature\": 2.269, \"size\": 128},]"),
          SAME("{\"size\":64,\"temperature\":1.5,\"max_steps\":\"1,000,000\"}\n\n"
               "{\"params\":{\"max_steps\":5,\"temperature\":2.269,\"size\":128}}"),
          SAME("{\"size\":{\"0\":64,\"1\":128},\"temperature\":{\"0\":1.5,\"1\":2.269},"
               "\"max_steps\":{\"0\":1000000.0,\"1\":5.0}}"),
          SAME("{\"size\":[64,128],\"temperature\":[1.5,2.269],\"max_steps\":[1000000,5]}\n"),
          CASE("{\"size\":4,\"seed\":null}\n{\"size\":6,\"wrap\":true,\"n\":1.5}\n",
               "4 2 10 1 0 []|6 2 10 1 1 [1.5]", "label", "n"));
    REFUSED(
        PLAIN("[\n{\"size\":4},\n{\"size\":3}]", "t: line 3, row 2: size is \"3\""),
        PLAIN("{\"size\":4}\n{\"size\":4,\"sede\":1}", "line 2: the column \"sede\" is unknown"),
        PLAIN("{\"size\":4}\n{\"size\":NaN}", "line 2: not valid JSON"),
        PLAIN("{\"size\":4,\"size\":6}", "duplicate object key"),
        PLAIN("[{\"size\":4}\n{\"size\":4}]", "line 2: not valid JSON: ',' expected"),
        PLAIN("[{\"size\":4}", "']' expected near end of file"),
        PLAIN("[{\"size\":4}]\n[{\"size\":6}]", "line 2: not valid JSON: end of file expected"),
        PLAIN("[[4, 1]]", "[4,1] is not an object; a JSON table is"), PLAIN("[]", "no rows"),
        PLAIN("// runs\n[{\"size\":4}]", "JSON may have no title or comment"),
        PLAIN("{\"size\":\"4\\u0000\"}", "line 1: a text holds a NUL"),
        PLAIN("{\"size\":[4,6],\"seed\":[1]}", "row 2: the columns \"size\" and \"seed\" must"),
        PLAIN("{\"size\":{\"0\":4,\"1\":6},\"seed\":{\"1\":1,\"0\":2}}", "in the same order"),
        PLAIN("{\"columns\":[\"size\"],\"data\":[[4]]}", "\"data\" is not a column of plain"),
        PLAIN("{\"size\":4,\"seed\":[1,2]}", "seed is \"[1,2]\""));
}

static void check_repeated(const char *start, const char *part, int count, const char *cause)
{
    struct text table = {0};

    text_add_string(&table, start);
    for (int i = 0; i < count; i++)
        text_add_string(&table, part);
    text_add_string(&table, start[0] == '{' ? "\"end\":1}" : "");
    REFUSED(CASE(table.bytes, cause, "label", "note"));
    text_free(&table);
}

static void each_limit_is_named(void **state)
{
    (void)state;
    check_repeated("size,note\n4,", "x", 1025,
                   "line 2, column 2: the label \"note\" has 1025 bytes");
    check_repeated("size", ",a", 1024, "more than the limit of 1024 columns");
    check_repeated("size,note\n", ",", 140000,
                   "line 2: it has more than the limit of 131072 cells");
    check_repeated("{", "                ", 70000, "a row is longer than the limit of 1 MiB");
    check_repeated("{\"size\":1}\n{\"note\":[", "9223372036854775809,", 257,
                   "limit of 256 integers past 2^63");
}

RUN_TESTS(cmocka_unit_test(separators_and_line_ends_make_no_difference),
          cmocka_unit_test(encodings_make_no_difference),
          cmocka_unit_test(long_tables_are_read_whole),
          cmocka_unit_test(the_header_is_found_and_matched),
          cmocka_unit_test(numbers_are_read_as_written),
          cmocka_unit_test(a_number_with_two_readings_needs_a_flag),
          cmocka_unit_test(no_integer_is_rounded),
          cmocka_unit_test(a_row_that_may_have_shifted_is_refused),
          cmocka_unit_test(totals_and_footnotes_are_no_units),
          cmocka_unit_test(other_programs_and_languages_are_understood),
          cmocka_unit_test(labels_are_kept_and_flags_multiply),
          cmocka_unit_test(json_is_read_in_each_form), cmocka_unit_test(each_limit_is_named))
