#include "agent/runner/permits.h"

int permits_add(scmp_filter_ctx filter, const struct permit *permits, size_t count)
{
    int result = 0;

    for (size_t i = 0; result == 0 && i < count; i++) {
        const struct scmp_arg_cmp test = {permits[i].argument, SCMP_CMP_MASKED_EQ, permits[i].mask,
                                          permits[i].value};

        result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, permits[i].call,
                                        permits[i].mask != 0, &test);
    }
    return result;
}
