/* Why a system cannot confine programs, and what its owner can do about it. */
#pragma once

#include "common/error.h"

#define SYSTEM_REFUSAL "this system cannot confine programs"

enum system_step {
    SYSTEM_NAMESPACES, /* making them */
    SYSTEM_USERS,      /* saying who is who in them */
    SYSTEM_MOUNTS,     /* using the powers that come with them */
    SYSTEM_PROC,       /* mounting a /proc and a /sys */
};

/* What the kernel's settings say. */
struct system_facts {
    bool is_root;
    bool has_no_user_namespaces; /* user.max_user_namespaces = 0 */
    bool has_them_for_root_only; /* kernel.unprivileged_userns_clone = 0 */
    bool has_apparmor_limit;     /* kernel.apparmor_restrict_unprivileged_userns = 1 */
};

const char *system_remedy(enum system_step failed, const struct system_facts *facts);
/* Whether a kernel, as uname names it, is new enough. */
bool system_is_recent(const char *release);

bool system_check_kernel(struct error *err);
/* Turns the error of a step into the refusal, with its remedy. Returns false. */
bool system_refuse(enum system_step failed, bool is_root, struct error *err);
