#include "agent/idle/logind_sessions.h"

#include <stdlib.h>
#include <string.h>

/* logind's own limit, unless it is told otherwise. */
#define SESSIONS_MOST 8192

static int compare_ids(const void *a, const void *b)
{
    return strcmp(((const struct logind_session *)a)->login.id,
                  ((const struct logind_session *)b)->login.id);
}

static struct logind_session *find(const struct logind_sessions *sessions, const char *id)
{
    struct logind_session key;

    text_copy_printable(key.login.id, sizeof key.login.id, id);
    return sessions->count ? bsearch(&key, sessions->all, sessions->count, sizeof key, compare_ids)
                           : NULL;
}

bool logind_sessions_take_list(struct logind_sessions *sessions, sd_bus_message *reply,
                               struct error *err)
{
    struct logind_sessions listed = {0};
    const char *id, *user, *seat, *path;
    uint32_t uid;
    int status = sd_bus_message_enter_container(reply, 'a', "(susso)");

    while (status > 0 && listed.count <= SESSIONS_MOST &&
           (status = sd_bus_message_read(reply, "(susso)", &id, &uid, &user, &seat, &path)) > 0) {
        const struct logind_session *known = find(sessions, id);

        if (listed.count % 16 == 0)
            listed.all = memory_resize(listed.all, listed.count + 16, sizeof *listed.all);
        struct logind_session *session = &listed.all[listed.count++];
        *session = known ? *known : (struct logind_session){.is_stale = true};
        session->login.uid = uid;
        text_copy_printable(session->login.id, sizeof session->login.id, id);
        text_copy_printable(session->login.user, sizeof session->login.user, user);
    }
    if (status != 0) {
        free(listed.all);
        /* Better no list than one that may lack a desktop. */
        if (status > 0)
            return error_set(err, ERR_TOO_LARGE, "logind lists over %d sessions", SESSIONS_MOST);
        return error_set(err, ERR_INVALID, "logind's list of sessions cannot be read");
    }
    if (listed.count)
        qsort(listed.all, listed.count, sizeof *listed.all, compare_ids);
    free(sessions->all);
    *sessions = listed;
    return true;
}

struct properties {
    const char *type, *class, *state, *tty;
    int remote, active, locked;
};

static int read_property(sd_bus_message *reply, struct properties *properties)
{
    const struct {
        const char *name, *signature;
        void *value;
    } wanted[] = {
        {"Type", "s", &properties->type},         {"Class", "s", &properties->class},
        {"State", "s", &properties->state},       {"TTY", "s", &properties->tty},
        {"Remote", "b", &properties->remote},     {"Active", "b", &properties->active},
        {"LockedHint", "b", &properties->locked},
    };
    const char *name;

    if (sd_bus_message_read(reply, "s", &name) <= 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        if (text_equal(name, wanted[i].name))
            return sd_bus_message_read(reply, "v", wanted[i].signature, wanted[i].value);
    return sd_bus_message_skip(reply, "v");
}

bool logind_sessions_take_properties(struct logind_session *session, sd_bus_message *reply,
                                     bool *has_arrived, struct error *err)
{
    static const char *const people[] = {"user", "user-early", "user-light", "user-early-light",
                                         NULL};
    static const char *const graphical[] = {"x11", "wayland", "mir", NULL};
    const bool was_interactive = session->is_interactive, was_locked = session->login.is_locked;
    struct properties properties = {"", "", "", "", 0, 0, 0};
    int status = sd_bus_message_enter_container(reply, 'a', "{sv}");

    while (status > 0 && (status = sd_bus_message_enter_container(reply, 'e', "sv")) > 0)
        if (read_property(reply, &properties) < 0 || sd_bus_message_exit_container(reply) < 0)
            status = -1;
    if (status < 0)
        return error_set(err, ERR_INVALID, "logind's session %s cannot be read", session->login.id);
    session->login.is_graphical = names_find(graphical, properties.type) >= 0;
    session->login.is_remote = properties.remote;
    session->login.is_in_front = properties.active;
    session->login.is_locked = properties.locked;
    session->is_person =
        names_find(people, properties.class) >= 0 && !text_equal(properties.state, "closing");
    /* scp's sessions have the type "tty" too, but no terminal. */
    session->is_interactive =
        session->is_person && (session->login.is_graphical || properties.tty[0]);
    *has_arrived =
        session->is_interactive && (!was_interactive || (was_locked && !properties.locked));
    return true;
}

void logind_sessions_doubt(struct logind_sessions *sessions, const char *path)
{
    char *id = NULL;

    if (!path) {
        for (size_t i = 0; i < sessions->count; i++)
            sessions->all[i].is_stale = true;
    } else if (sd_bus_path_decode(path, LOGIND_SESSION_PATHS, &id) > 0) {
        struct logind_session *session = find(sessions, id);

        if (session)
            session->is_stale = true;
    }
    free(id);
}

/* Those of the lowest rank are the last to be left out. */
static int rank(const struct login *login)
{
    return 3 * !login->is_graphical + login->is_remote + !login->is_in_front;
}
#define RANKS 6

void logind_sessions_show(const struct logind_sessions *sessions, struct logind_view *view)
{
    memset(view->logins, 0, sizeof view->logins);
    view->login_count = 0;
    for (int turn = 0; turn < RANKS; turn++)
        for (size_t i = 0; i < sessions->count && view->login_count < LOGINS_MOST; i++)
            if (sessions->all[i].is_person && rank(&sessions->all[i].login) == turn)
                view->logins[view->login_count++] = sessions->all[i].login;
}
