/* How rows show numbers and users' text, and the columns and conditions that a query names. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/text_cell.h"
#include "server/api/row_filter.h"
#include "server/api/row_number.h"
#include "tests/unit/support.h"

#define TRIALS 20000

static void expect_usual_text(struct value value, enum scalar type)
{
    struct text made = {0}, usual = {0};
    json_t *json = json_from_value(value, type);

    number_add_plain(&made, value, type);
    assert_string_equal(made.bytes, value_format(value, type).text);
    text_clear(&made);
    number_add_json(&made, value, type);
    json_add_text(&usual, json);
    assert_string_equal(made.bytes, usual.bytes);
    json_decref(json);
    text_free(&made);
    text_free(&usual);
}

static void expect_usual_real(double real)
{
    expect_usual_text(value_real(real), SCALAR_F64);
    expect_usual_text(value_real((float)real), SCALAR_F32);
}

static void expect_usual_around(double real)
{
    expect_usual_real(real);
    expect_usual_real(nextafter(real, 0));
    expect_usual_real(-nextafter(real, INFINITY));
    expect_usual_real(nextafterf((float)real, 0));
    expect_usual_real(nextafterf((float)real, INFINITY));
}

static void numbers_at_the_edges_have_their_usual_text(void **state)
{
    const double reals[] = {0, -0.0, NAN, INFINITY, DBL_MAX, DBL_MIN, 7.038531e-26, 1234567, 0.3};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(reals); i++)
        expect_usual_around(reals[i]);
    for (int power = -160; power <= 130; power++)
        expect_usual_around(ldexp(1, power));
    for (int power = -46; power <= 39; power++)
        expect_usual_around(strtod(word_printf("1e%d", power).text, NULL));
    for (enum scalar type = 0; type <= SCALAR_BOOL; type++) {
        expect_usual_text(scalar_least(type), type);
        expect_usual_text(scalar_greatest(type), type);
    }
    for (int step = -1; step <= 1; step++) {
        expect_usual_text(value_integer(EXACT_IN_DOUBLE + step), SCALAR_I64);
        expect_usual_text(value_integer(step - EXACT_IN_DOUBLE), SCALAR_I64);
        expect_usual_text(value_integer((wide_int)INT64_MAX + step), SCALAR_U64);
    }
}

static void random_reals_have_their_usual_text(void **state)
{
    unsigned short seed[3] = {1, 2, 3};

    (void)state;
    for (int i = 0; i < TRIALS; i++) {
        const double fraction = erand48(seed) + ldexp(erand48(seed), -40);

        expect_usual_real(ldexp(fraction, (int)(nrand48(seed) % 170) - 100));
        expect_usual_real((double)jrand48(seed) / pow(10, (double)(nrand48(seed) % 14)));
        expect_usual_real(ldexp((double)(nrand48(seed) % 5000000), -(int)(nrand48(seed) % 30)));
    }
}

static void text_stays_text_in_a_spreadsheet(void **state)
{
    static const char *const cases[][2] = {
        {"plain é", "plain é"},
        {"", ""},
        {"=1+1", "'=1+1"},
        {"+A1", "'+A1"},
        {"-2+3", "'-2+3"},
        {"@SUM(A1)", "'@SUM(A1)"},
        {"  =1", "'  =1"},
        {"\t1", "\"'\t1\""},
        {"\r1", "\"'\r1\""},
        {"-", "'-"},
        {"-inf", "'-inf"},
        {"-5", "-5"},
        {"+1.5e-3", "+1.5e-3"},
        {"a=b", "a=b"},
        {"a,\"b\"\nc", "\"a,\"\"b\"\"\nc\""},
        {"=A(\"x\",1)", "\"'=A(\"\"x\"\",1)\""},
        {"a;=1", "\"a;'=1\""},
        {"a\n@b", "\"a\n'@b\""},
        {"a; b", "\"a; b\""},
    };
    struct text made = {0};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        text_clear(&made);
        text_cell_add_csv(&made, cases[i][0]);
        assert_string_equal(made.bytes, cases[i][1]);
        text_clear(&made);
        text_cell_add_json(&made, cases[i][0]);
        json_t *read = json_loads(made.bytes, JSON_DECODE_ANY, NULL);
        assert_string_equal(json_string_value(read), cases[i][0]);
        json_decref(read);
    }
    text_clear(&made);
    text_cell_add_file_name(&made, "=a.bin");
    assert_string_equal(made.bytes, "./=a.bin");
    text_free(&made);
}

/* A failed unit, whose cells are therefore those of its spec. */
struct fixture {
    struct app app;
    struct columns all;
    struct event_row event;
    struct cells cells;
};

static int set_up(void **state)
{
    struct fixture *f = *state = memory_new(1, sizeof *f);
    json_t *labels = json_pack("[ssss]", "dose, mg", "a<b", "event", "well");
    json_t *declared = support_json(
        "{'name': 'a', 'params': {'seed': {'type': 'u64'}, 'shift': {'type': 'i32'}, 'heat': "
        "{'type': 'f32'}, 'is_wet': {'type': 'bool'}}, 'buffers': {'out': {'role': 'result', "
        "'fields': {'peak': {'type': 'f64', 'count': 2}}}}}");
    struct error err;

    assert_true(app_read_declarations(declared, &f->app, &err));
    columns_of_app(&f->all, &f->app.arena, &f->app, labels, 0);
    f->event = (struct event_row){5, 77, 12, .kind = EVENT_FAILED};
    text_add_string(&f->event.reason, "=gone, far");
    text_add_string(&f->event.spec,
                    "{\"params\":{\"seed\":\"18446744073709551614\",\"shift\":-3,\"heat\":0.1,"
                    "\"is_wet\":true},\"labels\":{\"dose, mg\":\"9\",\"a<b\":\"B 2\"}}");
    f->cells.app = &f->app;
    cells_begin(&f->cells, &f->event);
    assert_true(cells_read(&f->cells, ~0U, &err));
    json_decref(labels);
    json_decref(declared);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    cells_free(&f->cells);
    db_event_free(&f->event);
    app_free(&f->app);
    free(f);
    return 0;
}

static bool passes(struct fixture *f, const char *condition)
{
    struct filter filter = {0};
    struct error err;

    if (!filter_add(&filter, &f->app.arena, &f->all, condition, &err))
        fail_msg("%s: %s", condition, err.message);
    return filter_passes(&filter, &f->cells);
}

static void conditions_compare_exactly(void **state)
{
    static const char *const cases[][2] = {
        /* what holds, and what does not */
        {"seed=18446744073709551614", "seed=18446744073709551615"},
        {"seed>18446744073709551613.5", "seed>=18446744073709551614.5"},
        {"seed!=18446744073709551614.5", "seed==18446744073709551614.5"},
        {"seed<1e999", "seed<-1e999"},
        {"seed>1e-999", "seed>inf"},
        {"shift<-2.5", "shift<=-3.5"},
        {"shift>-3.5", "shift>-3"},
        {"shift=-30e-1", "shift!=-3"},
        {"Shift >= -3", "shift < -3"},
        {"heat=0.1", "heat>0.1"},
        {"heat<1e300", "heat=nan"},
        {"heat!=NaN", "heat<NaN"},
        {"is_wet=true", "is_wet=0"},
        {"unit=12", "unit<12"},
        {"dose, mg<10", "dose, mg=9.0"},
        {"a<b=B 2", "a<b=b 2"},
        {"a<b = B 2", "a<b= B 2"},
        {"a<b=='B 2'", "a<b=='B 2"},
        {"a<b!='B'", "a<b != \"B 2\""},
        {"a<b>A", "a<b>5"},
        {"well=", "well!="},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!passes(*state, cases[i][0]) || passes(*state, cases[i][1]))
            fail_msg("%s should hold, and %s should not", cases[i][0], cases[i][1]);
}

static void a_bad_condition_is_refused_with_its_cause(void **state)
{
    static const char *const cases[][2] = {
        {"", "a column, one of"},
        {"seed", "a column, one of"},
        {"=2", "a column, one of"},
        {"seed!2", "a column, one of"},
        {"sead=2", "did you mean \"seed\""},
        {"peak>2", "did you mean \"peak[0]\""},
        {"seed=", "seed holds numbers"},
        {"seed=>2", "\">2\" is not one"},
        {"heat>1e 5", "write + as %2B"},
    };
    struct fixture *f = *state;
    struct filter filter = {0};
    struct error err;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(filter_add(&filter, &f->app.arena, &f->all, cases[i][0], &err));
        support_assert_contains(err.message, cases[i][1]);
    }
    while (filter_add(&filter, &f->app.arena, &f->all, "unit>0", &err))
        continue;
    assert_int_equal(filter.count, FILTER_MOST_CONDITIONS);
    support_assert_contains(err.message, "limit of 16");
}

static void the_feeds_own_columns_give_way_to_a_label(void **state)
{
    struct fixture *f = *state;
    struct columns chosen = {0}, feed = {0};
    struct text made = {0};
    struct error err;

    assert_true(columns_choose(&chosen, &f->app.arena, &f->all,
                               "dose, mg, Is Wet,event,peak[1],seed", &err));
    columns_of_feed(&feed, &f->app.arena, &chosen);
    cells_add_csv_header(&made, &feed);
    cells_add_csv(&made, &f->cells, &feed);
    cells_add_json(&made, &f->cells, &feed, false);
    assert_string_equal(made.bytes,
                        "feed.event,cursor,\"dose, mg\",is_wet,event,peak[1],seed,reason\n"
                        "failed,5-77,9,1,,,18446744073709551614,\"'=gone, far\"\n"
                        "[\"failed\",\"5-77\",\"9\",true,null,null,\"18446744073709551614\","
                        "\"=gone, far\"]");
    text_free(&made);
}

static void values_stored_in_another_form_are_read_too(void **state)
{
    struct fixture *f = *state;
    struct error err;

    text_clear(&f->event.spec);
    text_add_string(&f->event.spec,
                    "{\"params\": {\"is_wet\": 0, \"heat\": 2, \"shift\": 4, \"seed\": 6}}");
    cells_begin(&f->cells, &f->event);
    assert_true(cells_read(&f->cells, ~0U, &err));
    assert_true(passes(f, "seed=6") && passes(f, "heat=2") && passes(f, "is_wet=false"));
}

#define WITH_ROW(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

RUN_TESTS(cmocka_unit_test(numbers_at_the_edges_have_their_usual_text),
          cmocka_unit_test(random_reals_have_their_usual_text),
          cmocka_unit_test(text_stays_text_in_a_spreadsheet), WITH_ROW(conditions_compare_exactly),
          WITH_ROW(a_bad_condition_is_refused_with_its_cause),
          WITH_ROW(the_feeds_own_columns_give_way_to_a_label),
          WITH_ROW(values_stored_in_another_form_are_read_too))
