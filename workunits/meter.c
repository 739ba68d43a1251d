#include "workunits/meter.h"

static int64_t moved_bytes(const struct meter *meter)
{
    return LESSER(http_moved_bytes(meter->http) - meter->began_at_bytes, meter->size_bytes);
}

static void show(void *context)
{
    struct meter *meter = context;
    const int64_t moved = moved_bytes(meter);

    meter->spared_bytes = GREATER(meter->spared_bytes, meter->reached_bytes - moved);
    const int64_t done = meter->done_bytes + moved;
    progress_count(&meter->bar, done, GREATER(meter->total_bytes - meter->spared_bytes, done),
                   "byte", meter->note);
}

void meter_begin_file(struct meter *meter, struct http *http, int64_t size_bytes)
{
    meter->http = http;
    meter->size_bytes = size_bytes;
    meter->began_at_bytes = http_moved_bytes(http);
    meter->spared_bytes = meter->reached_bytes = 0;
    http_watch(http, show, meter);
    /* The rate is measured from here, however much the first moment brings. */
    show(meter);
}

void meter_end_file(struct meter *meter)
{
    meter->done_bytes += moved_bytes(meter);
    meter->total_bytes -= meter->size_bytes - moved_bytes(meter);
    http_watch(meter->http, NULL, NULL);
}

void meter_spare(struct meter *meter, int64_t size_bytes)
{
    meter->total_bytes -= size_bytes;
    progress_count(&meter->bar, meter->done_bytes, GREATER(meter->total_bytes, meter->done_bytes),
                   "byte", meter->note);
}
