/* What the owner of a system that cannot confine programs is told. */
#include <string.h>

#include "agent/runner/program_system.h"
#include "tests/unit/support.h"

static void each_obstacle_has_its_own_remedy(void **state)
{
    static const struct {
        enum system_step failed;
        struct system_facts facts;
        const char *remedy;
    } cases[] = {
        {SYSTEM_NAMESPACES, {.has_no_user_namespaces = true}, "user.max_user_namespaces="},
        {SYSTEM_NAMESPACES, {.has_them_for_root_only = true}, "unprivileged_userns_clone=1"},
        {SYSTEM_NAMESPACES, {.has_them_for_root_only = true, .is_root = true}, "seccomp="},
        {SYSTEM_NAMESPACES, {0}, "seccomp="},
        /* Ubuntu lets the namespace be made, and then refuses the powers that come with it. */
        {SYSTEM_USERS, {.has_apparmor_limit = true}, "Ubuntu 24.04"},
        {SYSTEM_MOUNTS, {.has_apparmor_limit = true}, "Ubuntu 24.04"},
        {SYSTEM_MOUNTS, {.has_apparmor_limit = true, .is_root = true}, "apparmor=unconfined"},
        {SYSTEM_USERS, {.is_root = true}, "ordinary user"},
        {SYSTEM_PROC, {.has_apparmor_limit = true}, "systempaths="},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_non_null(strstr(system_remedy(cases[i].failed, &cases[i].facts), cases[i].remedy));
}

static void a_kernel_before_5_14_is_too_old(void **state)
{
    (void)state;
    assert_false(system_is_recent("4.18.0-553.el8_10.x86_64"));
    assert_false(system_is_recent("5.4.0-200-generic"));
    assert_false(system_is_recent("5.13.19"));
    assert_false(system_is_recent(""));
    assert_true(system_is_recent("5.14.0-503.el9.x86_64"));
    assert_true(system_is_recent("6.1.0-28-amd64"));
    assert_true(system_is_recent("10.0"));
}

RUN_TESTS(cmocka_unit_test(each_obstacle_has_its_own_remedy),
          cmocka_unit_test(a_kernel_before_5_14_is_too_old))
