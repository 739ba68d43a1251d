#include "agent/runner/rest.h"

/* Short enough that fans and power meters see only the mean. */
#define BURST_NS INT64_C(40000000)

static int64_t earned_by(const struct rest *rest, int64_t work_ns)
{
    return work_ns * (100 - rest->percent) / rest->percent;
}

static int64_t owed_now(const struct rest *rest, int64_t now_ns)
{
    const int64_t span_ns = now_ns - rest->since_ns;

    if (rest->percent == 100)
        return 0;
    return rest->working_count ? rest->owed_ns + earned_by(rest, span_ns)
                               : GREATER(rest->owed_ns - span_ns, 0);
}

bool rest_is_due(const struct rest *rest, int64_t now_ns)
{
    return owed_now(rest, now_ns) > earned_by(rest, BURST_NS);
}

static void settle(struct rest *rest, int64_t now_ns)
{
    rest->owed_ns = owed_now(rest, now_ns);
    rest->since_ns = now_ns;
}

bool rest_admit(struct rest *rest, int64_t now_ns)
{
    if (rest_is_due(rest, now_ns))
        return false;
    settle(rest, now_ns);
    rest->working_count++;
    return true;
}

void rest_release(struct rest *rest, int64_t now_ns)
{
    settle(rest, now_ns);
    rest->working_count--;
}

int64_t rest_ends_ms(const struct rest *rest, int64_t now_ns)
{
    return (now_ns + owed_now(rest, now_ns)) / 1000000 + 1;
}
