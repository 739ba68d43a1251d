/* The memory limits of cgroups, from a folder in place of /proc and /sys. */
#include <string.h>

#include "common/file.h"
#include "common/ram.h"
#include "tests/unit/support.h"

static void put(const char *path, const char *content)
{
    struct error err;

    assert_true(folder_make(path_parent(path).text, 0700, &err));
    assert_true(file_write(path, content, strlen(content), 0600, &err));
}

static void the_tightest_group_above_binds(void **state)
{
    (void)state;
    put("two/proc/self/cgroup", "0::/slurm/job:7/step\n");
    put("two/sys/fs/cgroup/slurm/job:7/step/memory.max", "max\n");
    put("two/sys/fs/cgroup/slurm/job:7/memory.max", "4294967296\n");
    put("two/sys/fs/cgroup/slurm/memory.max", "8589934592\n");
    put("two/sys/fs/cgroup/other/memory.max", "1\n");
    assert_int_equal(ram_cgroup_limit_bytes("two"), 4294967296);
}

static void version_1_counts_too(void **state)
{
    (void)state;
    put("one/proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/slurm/job\n0::/\n");
    put("one/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("one/sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes", "1073741824\n");
    put("one/sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1\n");
    assert_int_equal(ram_cgroup_limit_bytes("one"), 1073741824);
}

static void a_container_sees_its_own_group_at_the_top(void **state)
{
    (void)state;
    put("box/proc/self/cgroup", "4:memory:/docker/5e1f\n");
    put("box/sys/fs/cgroup/memory/memory.limit_in_bytes", "536870912\n");
    assert_int_equal(ram_cgroup_limit_bytes("box"), 536870912);
}

static void without_a_limit_there_is_none(void **state)
{
    (void)state;
    assert_int_equal(ram_cgroup_limit_bytes("nowhere"), INT64_MAX);
    put("free/proc/self/cgroup", "0::/user.slice\nodd\n");
    put("free/sys/fs/cgroup/user.slice/memory.max", "max\n");
    assert_int_equal(ram_cgroup_limit_bytes("free"), INT64_MAX);
}

RUN_TESTS(cmocka_unit_test(the_tightest_group_above_binds), cmocka_unit_test(version_1_counts_too),
          cmocka_unit_test(a_container_sees_its_own_group_at_the_top),
          cmocka_unit_test(without_a_limit_there_is_none))
