/* app.json and the settings files, as people type and save them. */
#include <string.h>

#include "agent/settings.h"
#include "common/app.h"
#include "common/decoder.h"
#include "common/quantity.h"
#include "tests/unit/support.h"
#include "workunits/app_file.h"

static struct agent_settings settings;
static struct error err;

#define BYTES(literal) literal, sizeof(literal) - 1

static void bytes_become_utf8_or_the_place_is_named(void **state)
{
    static const struct {
        const char *bytes;
        size_t size;
        const char *plain, *words;
    } cases[] = {
        {BYTES("\xef\xbb\xbfé"), "é", NULL},
        {BYTES("\x93\x80\x94 é \xe9"), "“€” é é", NULL},
        {BYTES("\xff\xfez\0\x3d\xd8\x00\xde"), "z😀", NULL},
        {BYTES("\xfe\xff\0z\0\xe9"), "zé", NULL},
        {BYTES("y\0z\0"), "yz", NULL},
        {BYTES("\xff\xfe\0\0z\0\0\0"), "z", NULL},
        {BYTES("\x81 \xf8\x88\x80\x80\x80 \xe2\x82"), "\ufffd øˆ€€€ â‚", NULL},
        {BYTES("\0y\0z"), "yz", NULL},
        {BYTES("\xff\xfez\0\n\0y\0x"), NULL, "line 2, column 2 is not text"},
        {BYTES("\xff\xfez\0\x3d\xd8z\0"), NULL, "line 1, column 2 is not text"},
        {BYTES("z\r\né\0"), NULL, "NUL bytes, from line 2, column 2"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text text = {0};

        text_add(&text, cases[i].bytes, cases[i].size);
        assert_int_equal(decoder_rewrite(&text, &err), cases[i].plain != NULL);
        if (cases[i].plain)
            assert_string_equal(text.bytes, cases[i].plain);
        else
            support_assert_contains(err.message, cases[i].words);
        text_free(&text);
    }
}

static void quantities_are_exact_or_refused(void **state)
{
    static const struct {
        const char *name, *text;
        int64_t number;
        const char *words; /* if it is refused */
    } cases[] = {
        {"n", "1,000,000", 1000000, NULL},
        {"n", "1.000.000", 1000000, NULL},
        {"n", "1 000 000", 1000000, NULL},
        {"n", "1,000", 1000, NULL},
        {"n", " 1e9\r\n", 1000000000, NULL},
        {"n", "2,5e3", 2500, NULL},
        {"n", "12.0", 12, NULL},
        {"n", "9007199254740993", 9007199254740993, NULL},
        {"n", "1,5", 0, "takes a whole number"},
        {"n", "1.00000000000000001", 0, "takes a whole number"},
        {"n", "1.000", 0, "1 with a decimal point, but 1000 with a decimal comma"},
        {"n", "5m", 0, "takes a whole number"},
        {"idle_seconds", "0x1d", 29, NULL},
        {"idle_seconds", "5m", 300, NULL},
        {"idle_seconds", "1,5 Hours", 5400, NULL},
        {"idle_seconds", "3000 ms", 3, NULL},
        {"idle_seconds", "1500ms", 0, "such as 5m"},
        {"idle_seconds", "5 GB", 0, "such as 5m"},
        {"idle_seconds", "1e18 weeks", 0, "takes a whole number"},
        {"max_launch_ms", "0.25s", 250, NULL},
        {"disk_megabytes", "2 GB", 2048, NULL},
        {"disk_megabytes", "1,500 MB", 1500, NULL},
        {"disk_megabytes", "1,500 GB", 0, "1500 with a decimal point, but 1.5"},
        {"upload_kilobytes_per_second", "2 MB/s", 2048, NULL},
        {"upload_kilobytes_per_second", "2 Mb/s", 0, "such as 2 MB/s"},
        {"gpu_percent", "50 %", 50, NULL},
        {"max_gpu_celsius", "75°C", 75, NULL},
        {"max_gpu_celsius", "75°F", 0, "takes a whole number"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t number = 0;

        if (quantity_parse(cases[i].name, cases[i].text, 0, INT64_MAX, &number, &err))
            err.message[0] = '\0';
        support_assert_contains(err.message, cases[i].words ? cases[i].words : "");
        assert_int_equal(number, cases[i].number);
    }
}

static bool read_settings(const char *text)
{
    assert_true(file_write("agent.conf", text, strlen(text), 0644, &err));
    return agent_settings_read(".", &settings, &err);
}

static void each_form_of_a_setting_gives_the_same_and_can_be_changed(void **state)
{
    static const char *const forms[] = {
        "Idle Seconds = 1,800",          "IDLE-SECONDS: 1.8e3 ; half an hour",
        "idleSeconds = “1800” # quoted", "\xef\xbb\xbf\r\n idle_seconds\xc2\xa0= '30 min'\r\n",
        "idle_seconds = \2041800\223",   "```ini\n// mine\nidle_seconds=0,5h\n```\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        assert_true(read_settings(forms[i]));
        assert_int_equal(settings.idle_seconds, 1800);
        assert_true(agent_settings_change(".", "", "idle seconds", "2m", &err));
        assert_true(agent_settings_read(".", &settings, &err));
        assert_int_equal(settings.idle_seconds, 120);
    }
}

static void a_text_is_never_cut_at_a_quote_or_within_quotes(void **state)
{
    static const char *const cases[][2] = {
        {"name = \"Ada's\" lab", "\"Ada's\" lab"},
        {"name = 'tis Ada's # hers", "'tis Ada's"},
        {"name = \"one ; two # three\" ; four", "one ; two # three"},
        {"name = C#; F#", "C#; F#"},
        {"name = # none", ""},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct setting_line line = settings_split_line(cases[i][0]);

        assert_string_equal(word_printf("%.*s", (int)line.value_size, line.value).text,
                            cases[i][1]);
    }
}

static void a_wrong_setting_is_named_with_its_line_and_column(void **state)
{
    static const char *const cases[][2] = {
        {"\r\n  idle_secnds = 1", "line 2, column 3: unknown setting \"idle_secnds\" (did you "
                                  "mean \"idle_seconds\"?)"},
        {"colour = 1", "the settings are idle_seconds, settle_seconds"},
        {"#é\rcpu_threads = 1.5", "line 2, column 15: cpu_threads is \"1.5\""},
        {"cpu_threads = \"1\" 2", "line 1, column 15: cpu_threads is \"\"1\" 2\""},
        {"watch_gpu = flase", "(did you mean \"false\"?)"},
        {"cpu_threads 2", "line 1, column 12: expected NAME = VALUE"},
        {"cpu_threads = 1\nCPU threads = 2", "line 2, column 1: cpu_threads is set twice"},
        {"pause_for_programs = “a”, “b”", "with no quotes, or one pair"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(read_settings(cases[i][0]));
        support_assert_contains(err.message, cases[i][1]);
    }
}

static void set_mends_faults_one_at_a_time(void **state)
{
    (void)state;
    assert_false(read_settings("idle_seconds = soon\ngpu_percent = lots\n"));
    assert_false(agent_settings_change(".", "", "idle_seconds", "7", &err));
    support_assert_contains(err.message, "has been mended, but the file has another fault");
    support_assert_contains(err.message, "line 2, column 15: gpu_percent");
    assert_true(agent_settings_change(".", "", "gpu_percent", "50%", &err));
    assert_true(agent_settings_read(".", &settings, &err));
    assert_int_equal(settings.idle_seconds + settings.limits.gpu_percent, 57);
}

static const char clean_app[] =
    "{\"format\": 1, \"name\": \"Sum\", \"description\": \"“a” // b,}\",\n"
    " \"params\": {\"Size\": {\"type\": \"u64\", \"max\": 1000000},\n"
    "            \"Type\": {\"type\": \"f64\", \"default\": 0.5}},\n"
    " \"buffers\": {\"out\": {\"role\": \"result\", \"fields\": {\"Sum\": \"u64\"}}},\n"
    " \"plan\": [{\"kernel\": \"Add\", \"grid\": [1,256], \"block\": 1024, \"args\": [\"out\"]}]}";

/* Gives the declaration as a manifest would have it, or else the error. The caller frees it. */
static struct text read_app(const char *old, const char *new)
{
    static struct app app;
    const char *at = strstr(clean_app, old);
    struct loose_json file = {0};
    struct text text = {0};

    assert_non_null(at);
    text_printf(&text, "%.*s%s%s", (int)(at - clean_app), clean_app, new, at + strlen(old));
    assert_true(file_write("app.json", text.bytes, text.size, 0644, &err));
    text_clear(&text);
    app = (struct app){0};
    if (app_file_read("app.json", &file, &err) &&
        (app_read(file.root, &app, &err) || loose_json_locate(&file, &err)))
        json_add_text(&text, file.root);
    else
        text_add_string(&text, err.message);
    app_free(&app);
    loose_json_free(&file);
    return text;
}

static void each_form_of_an_app_gives_the_same_declaration(void **state)
{
    static const char *const changes[][2] = {
        {"{", "\xef\xbb\xbf```json\r\n// mine\r\n# too\r\n{ /* \"a\": 1, */"},
        {"]}]}", ",],},], // done\n}\n```\n"},
        {"\"name\": \"Sum\"", "“name”\xc2\xa0:\xc2\xa0„Sum“"},
        {"\"params\"", "\" Params \""},
        {"\"role\": \"result\"", "\"ROLE\": \"Result\""},
        {"\"Sum\": \"u64\"", "\"Sum\": \"U64\""},
        {"1000000", "1,000,000"},
        {"1000000", "1_000_000"},
        {"1000000", "\"1 000 000\""},
        {"0.5", "0,5"},
        {"1024", "1,024"},
    };
    struct text clean = read_app("", "");

    (void)state;
    support_assert_contains(clean.bytes, "\"description\":\"“a” // b,}\",\"params\":{\"Size\"");
    support_assert_contains(clean.bytes, "\"kernel\":\"Add\",\"grid\":[1,256]");
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct text typed = read_app(changes[i][0], changes[i][1]);

        assert_string_equal(typed.bytes, clean.bytes);
        text_free(&typed);
    }
    text_free(&clean);
}

static void an_app_is_read_exactly_or_its_fault_is_placed(void **state)
{
    static const char *const cases[][3] = {
        {"1000000", "1e9", "\"max\":1000000000.0"},
        {"1000000", "1e19", "\"max\":\"1e19\""},
        {"1000000", "18,446,744,073,709,551,615", "\"max\":\"18446744073709551615\""},
        {"1000000", "1.00000000000000001", "line 2, column 37: params.Size: \"max\" is"},
        {"1000000", "9007199254740992.5", "must be a u64"},
        {"\"max\": 1000000", "\"Max\": null", "line 2, column 37: params.Size: \"max\" is null"},
        {"1000000", "1,5", "line 2, column 37"},
        {"0.5", "1,500", "line 3, column 37: \"default\" is 1,500, which is 1500 with a decimal"},
        {"[1,256]", "[1,024]", "line 5, column 40: a number cannot begin with 0: in a list"},
        {"\"max\"", "\"mxa\"", "(did you mean \"max\"?)"},
        {"\"u64\"", "\"uint64\"", "line 2, column 22: params.Size: \"type\" is \"uint64\""},
        {"\"u64\"}}}", "\"u46\"}}}", "line 4, column 51: buffers.out: field \"Sum\""},
        {"\"kernel\"", "\"kernal\"", "(did you mean \"kernel\"?)"},
        {"[\"out\"]", "[\"otu\"]", "line 5, column 70: plan[0]: args[0]"},
        {"1024", "\"size\"", "(did you mean \"Size\"?)"},
        {"\"name\": \"Sum\",", "\"name\": \"Sum\", \"Name\": \"b\",",
         "column 30: \"name\" is given twice"},
        {"1000000},", "1000000}", "line 3, column 13: not valid JSON"},
        {"\"Add\"", "'Add'", "line 5, column 22: a string takes double quotes"},
        {"b,}\",", "b,", "line 1, column 45: this string has no \" to end it"},
        {"\"plan\"", "/* \"plan\"", "line 5, column 2: this comment has no */"},
        {"[\"out\"]", "[,]", "line 5, column 70: not valid JSON"},
        {clean_app, "[1]", "line 1, column 1: it must be a JSON object"},
        {clean_app, " // nothing", "app.json is empty"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text said = read_app(cases[i][0], cases[i][1]);

        support_assert_contains(said.bytes, cases[i][2]);
        text_free(&said);
    }
}

static void what_is_signed_or_sent_stays_strict(void **state)
{
    static const char *const texts[] = {"{\"a\": 1,}", "{\"a\": 1} // b", "{“a”: 1}",
                                        "{\"a\": 1,000}"};
    json_t *json;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(json_parse(texts[i], strlen(texts[i]), &json, &err));
}

static void json_escapes_every_control_and_loses_none(void **state)
{
    json_t *json = json_pack("{s[s f]}", "\xc2\x9b", "é\x7f\xe2\x80\xae\x1b“", 0.5), *again;
    struct text text = {0};

    (void)state;
    json_add_text(&text, json);
    assert_string_equal(text.bytes, "{\"\\u009B\":[\"é\\u007F\\u202E\\u001B“\",0.5]}");
    assert_true(json_parse(text.bytes, text.size, &again, &err) && json_equal(json, again));
    json_decref(json);
    json_decref(again);
    text_free(&text);
}

RUN_TESTS(cmocka_unit_test(json_escapes_every_control_and_loses_none),
          cmocka_unit_test(bytes_become_utf8_or_the_place_is_named),
          cmocka_unit_test(quantities_are_exact_or_refused),
          cmocka_unit_test(each_form_of_a_setting_gives_the_same_and_can_be_changed),
          cmocka_unit_test(a_text_is_never_cut_at_a_quote_or_within_quotes),
          cmocka_unit_test(a_wrong_setting_is_named_with_its_line_and_column),
          cmocka_unit_test(set_mends_faults_one_at_a_time),
          cmocka_unit_test(each_form_of_an_app_gives_the_same_declaration),
          cmocka_unit_test(an_app_is_read_exactly_or_its_fault_is_placed),
          cmocka_unit_test(what_is_signed_or_sent_stays_strict))
