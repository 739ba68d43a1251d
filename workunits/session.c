#include "workunits/session.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/backoff.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/transfer.h"

#define LOGINS_FORMAT 1
/* With the back-off, about half a minute: long enough for a server to restart. */
#define MOST_RETRIES 10
/* A quarter of an hour: long enough for its machine to. */
#define MOST_PATIENT_RETRIES 180
#define RETRY_LONGEST_MS 5000
#define BUSY_PATIENCE_MS 120000

static bool read_logins(struct path *path, json_t **logins, struct error *err)
{
    struct path folder;
    json_t *list;

    *logins = NULL;
    if (!path_for_user("XDG_CONFIG_HOME", ".config", &folder, err))
        return false;
    *path = path_join(folder.text, "logins.json");
    if (!file_exists(path->text)) {
        *logins = json_pack("{si s[]}", "format", LOGINS_FORMAT, "logins");
        return true;
    }
    return json_read_file(path->text, MIB, logins, err) &&
           ((json_check_format(*logins, LOGINS_FORMAT, err) &&
             json_get_array(*logins, "logins", SIZE_MAX, &list, err)) ||
            error_prefix(err, "%s", path->text));
}

/* The list has the latest first. */
static bool choose_login(json_t *list, const char *wanted, struct link *link, struct error *err)
{
    json_t *login;
    size_t i;

    json_array_foreach(list, i, login)
        if (!wanted || strcasecmp(wanted, json_string_at(login, "name")) == 0 ||
            text_equal(wanted, json_string_at(login, "url")))
            return link_parse(json_string_at(login, "link"), link, err);
    if (json_array_size(list) == 0)
        return error_set(err, ERR_NO_LOGIN,
                         "you are not logged in: run \"lull login LINK\" with a project's "
                         "admin.link, or set LULL_LINK");
    error_record(err, ERR_NOT_FOUND, "you are not logged in to \"%.60s\", only to", wanted);
    json_array_foreach(list, i, login)
        error_append(err, "%s %s (%s)", i ? "," : "", json_string_at(login, "name"),
                     json_string_at(login, "url"));
    return false;
}

bool session_open(const struct arguments *arguments, struct session *session, struct error *err)
{
    const char *wanted = flag_value(arguments, "project"), *variable = getenv("LULL_LINK");
    json_t *logins = NULL;
    struct path path;
    struct link link;
    const bool ok = !wanted && variable && variable[0]
                        ? link_read(variable, &link, err) || error_prefix(err, "LULL_LINK")
                        : read_logins(&path, &logins, err) &&
                              choose_login(json_object_get(logins, "logins"), wanted, &link, err);

    json_decref(logins);
    *session = (struct session){0};
    return ok && session_start(&link, session, err);
}

static const char *trust_folder_of(const struct session *session)
{
    return session->trust_folder.text[0] ? session->trust_folder.text : NULL;
}

bool session_start(const struct link *link, struct session *session, struct error *err)
{
    const struct hash name = hash_bytes(link->url.text, strlen(link->url.text));
    struct path folder;

    *session = (struct session){*link, .trust = trust_from_link(link)};
    if (path_for_user("XDG_CONFIG_HOME", ".config", &folder, err)) {
        session->trust_folder = path_printf("%s/trust/%s", folder.text, hash_brief(&name).text);
        if (file_exists(session->trust_folder.text) &&
            !trust_recall(session->trust_folder.text, &session->trust, err))
            return false;
    }
    session->http = session_connect(session);
    return true;
}

bool session_follow_trust(struct session *session, struct error *err)
{
    const int64_t before = trust_serial(&session->trust);
    bool ok =
        trust_fetch(session->http, trust_folder_of(session), &session->trust, &session->news, err);

    /* A home that cannot be written, as in a container, only costs the memory of it. */
    if (!ok && err->code == ERR_SYSTEM && trust_serial(&session->trust) > before) {
        log_line("Warning: %s.", err->message);
        ok = trust_fetch(session->http, NULL, &session->trust, &session->news, err);
    }
    if (trust_serial(&session->trust) > before)
        http_set_pins(session->http, trust_pins(&session->trust, &session->link));
    return ok;
}

void session_print_warnings(const struct session *session)
{
    const struct trust_file *file = session->trust.file;
    struct error warning;

    if (file && trust_warns_of("the trust file", file->expires_ms, clock_wall_ms(), &warning))
        log_line("Warning: %s. Agents run nothing after that: \"lull trust renew\" renews it.",
                 warning.message);
    if (trust_warns_of("the server's TLS certificate", session->news.certificate_expires_ms,
                       clock_wall_ms(), &warning))
        log_line("Warning: %s.", warning.message);
}

void session_warn_of_expiry(struct session *session)
{
    struct error problem;

    if (!session_follow_trust(session, &problem))
        log_line("Warning: cannot check the project's trust file: %s.", problem.message);
    session_print_warnings(session);
}

bool session_make_link(struct session *session, const char *token, struct text *link,
                       struct error *err)
{
    struct hash bytes;

    if (token && !base64_parse(token, &bytes, sizeof bytes, BASE64_URL))
        return error_set(err, ERR_INVALID, "the server gave no token that a link can carry");
    if (!session_follow_trust(session, err))
        return false;
    struct link renewed = trust_renew_link(&session->trust, &session->link);
    text_copy_printable(renewed.token, sizeof renewed.token, token ? token : "");
    link_add(link, &renewed);
    return true;
}

struct http *session_connect(const struct session *session)
{
    struct http *http = trust_connect(&session->link, trust_folder_of(session));

    http_wait_while_busy(http, BUSY_PATIENCE_MS);
    return http;
}

void session_close(struct session *session)
{
    http_close(session->http);
    trust_free(&session->trust);
}

bool session_remember(const char *name, const struct link *link, struct error *err)
{
    struct text text = {0};
    struct path path;
    json_t *logins;
    bool ok =
        read_logins(&path, &logins, err) && folder_make(path_parent(path.text).text, 0700, err);

    if (ok) {
        json_t *list = json_object_get(logins, "logins");

        for (size_t i = json_array_size(list); i-- > 0;)
            if (text_equal(json_string_at(json_array_get(list, i), "url"), link->url.text))
                json_array_remove(list, i);
        link_add(&text, link);
        json_array_insert_new(
            list, 0,
            json_pack("{ss ss ss}", "name", name, "url", link->url.text, "link", text.bytes));
        ok = json_write_file(path.text, logins, 0600, err);
    }
    text_free(&text);
    json_decref(logins);
    return ok;
}

static bool retries(struct http *http, int most, int *failures, const struct error *err)
{
    /* A call that ends as busy has already waited as long as it should. */
    if ((err->code != ERR_NETWORK && err->code != ERR_BUSY) || http_is_busy(http) ||
        http_is_interrupted(http) || *failures >= most)
        return false;
    if (*failures == 0)
        log_line("%s. Trying again.", err->message);
    const struct backoff wait =
        backoff_after_failure((struct backoff){(*failures)++, 0}, 0, RETRY_LONGEST_MS, 0);
    clock_sleep_ms(wait.until_ms);
    return true;
}

bool session_retries(struct session *session, int *failures, const struct error *err)
{
    return retries(session->http, session->is_patient ? MOST_PATIENT_RETRIES : MOST_RETRIES,
                   failures, err);
}

/* A long transfer may be cut any number of times, as long as it gets further. */
static bool goes_on(struct http *http, struct meter *meter, int64_t *furthest_bytes, int *failures,
                    const struct error *err)
{
    progress_clear(&meter->bar);
    if (meter->reached_bytes > *furthest_bytes)
        *failures = LESSER(*failures, 1);
    *furthest_bytes = GREATER(*furthest_bytes, meter->reached_bytes);
    return retries(http, MOST_RETRIES, failures, err);
}

bool session_upload_metered(struct session *session, const char *path, const struct file_ref *ref,
                            struct meter *meter, struct error *err)
{
    const struct word api_path = word_printf("/uploads/%s", hash_format(&ref->sha256).text);
    int64_t furthest_bytes = 0;
    int fd, failures = 0;
    bool ok;

    if (!file_open(path, &fd, NULL, err))
        return false;
    meter_begin_file(meter, session->http, ref->size_bytes);
    do
        ok = transfer_upload_noting(session->http, api_path.text, fd, ref, &meter->reached_bytes,
                                    err);
    while (!ok && goes_on(session->http, meter, &furthest_bytes, &failures, err));
    meter_end_file(meter);
    close(fd);
    return ok || error_prefix(err, "cannot upload %s", path);
}

bool session_upload(struct session *session, const char *path, const struct file_ref *ref,
                    struct error *err)
{
    struct meter meter = {"uploading", .total_bytes = ref->size_bytes};
    const bool ok = session_upload_metered(session, path, ref, &meter, err);

    progress_clear(&meter.bar);
    return ok;
}

static int64_t partial_bytes(const char *target)
{
    struct stat status;

    return stat(path_printf("%s" PARTIAL_SUFFIX, target).text, &status) == 0 ? status.st_size : 0;
}

bool session_download_metered(struct http *http, const char *api_path, const struct text *head,
                              const struct file_ref *ref, const char *target, struct meter *meter,
                              struct error *err)
{
    int64_t furthest_bytes = 0;
    int failures = 0;
    bool ok;

    meter_begin_file(meter, http, ref->size_bytes);
    meter->reached_bytes = partial_bytes(target);
    while (!(ok = transfer_download_after(http, api_path, target, head, ref, target, err))) {
        meter->reached_bytes = partial_bytes(target);
        if (!goes_on(http, meter, &furthest_bytes, &failures, err))
            break;
    }
    meter_end_file(meter);
    return ok;
}

bool session_download(struct http *http, const char *api_path, const struct file_ref *ref,
                      const char *target, struct error *err)
{
    struct meter meter = {"downloading", .total_bytes = ref->size_bytes};
    const bool ok =
        session_download_metered(http, api_path, &(struct text){0}, ref, target, &meter, err);

    progress_clear(&meter.bar);
    return ok;
}

bool session_check_name(const char *what, const char *name, struct error *err)
{
    return text_is_name(name) ||
           error_set(err, ERR_INVALID, "\"%.70s\" cannot be the name of %s, which has " NAME_RULE,
                     name, what);
}
