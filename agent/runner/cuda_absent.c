/* Takes the place of cuda.c in a build without the CUDA Toolkit. */
#include "agent/runner/backend.h"

static bool explain(struct error *err)
{
    return error_set(err, ERR_SYSTEM,
                     "this lull was built without the CUDA Toolkit, so it cannot use a GPU");
}

static bool refuse_to_open(const struct backend_options *options, struct error *err)
{
    (void)options;
    return explain(err);
}

const struct backend cuda_backend = {.open = refuse_to_open};

bool cuda_list_devices(struct device gpus[HOST_MAX_DEVICES], int *count, struct error *err)
{
    (void)gpus;
    *count = 0;
    return explain(err);
}
