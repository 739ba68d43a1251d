#include "tests/fuzz/machine.h"

#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

/* An address is a generation, the number of an allocation, and an offset. */
#define OFFSET_BITS 40
#define GENERATION_BITS 48
#define VARIABLE APP_MAX_BUFFERS

static struct {
    const struct manifest *manifest;
    struct extent extents[APP_MAX_BUFFERS + 1];
    unsigned char *bytes[APP_MAX_BUFFERS + 1];
} device;

/* NULL where the buffer has no memory. */
static unsigned char *find(uint64_t address, size_t size)
{
    const size_t index = (uint8_t)(address >> OFFSET_BITS);

    REQUIRE(index <= VARIABLE && device.extents[index].address);
    const uint64_t offset = address - device.extents[index].address;
    REQUIRE(offset <= device.extents[index].size_bytes &&
            size <= device.extents[index].size_bytes - offset);
    return device.bytes[index] ? device.bytes[index] + offset : NULL;
}

static bool upload(struct stream *stream, uint64_t address, const void *bytes, size_t size,
                   struct error *err)
{
    unsigned char *to = find(address, size);

    (void)stream, (void)err;
    if (to)
        memcpy(to, bytes, size);
    return true;
}

static bool download(struct stream *stream, void *bytes, uint64_t address, size_t size,
                     struct error *err)
{
    const unsigned char *from = find(address, size);

    (void)stream, (void)err;
    if (from)
        memcpy(bytes, from, size);
    else
        memset(bytes, 0, size);
    return true;
}

static bool set_bytes(struct stream *stream, uint64_t address, unsigned char byte, size_t size,
                      struct error *err)
{
    unsigned char *to = find(address, size);

    (void)stream, (void)err;
    if (to)
        memset(to, byte, size);
    return true;
}

static bool copy(struct stream *stream, uint64_t to, uint64_t from, size_t size, struct error *err)
{
    const unsigned char *bytes = find(from, size);

    REQUIRE(to + size <= from || from + size <= to);
    return bytes ? upload(stream, to, bytes, size, err) : set_bytes(stream, to, 0, size, err);
}

/* Stirs the variable, and one byte of each buffer that the kernel may write. */
static bool launch(struct stream *stream, int index, const struct lull_launch *shape,
                   struct error *err)
{
    (void)stream, (void)err;
    REQUIRE(index >= 0 && index < device.manifest->app.kernel_count);
    REQUIRE(shape->grid[0] && shape->grid[0] <= INT32_MAX && shape->grid[1] - 1 < 65535 &&
            shape->grid[2] - 1 < 65535);
    REQUIRE((uint64_t)shape->block[0] * shape->block[1] * shape->block[2] - 1 < 1024);
    const struct kernel *kernel = &device.manifest->kernels[index];
    const unsigned char stirred = ++device.bytes[VARIABLE][0];
    for (int i = 0; i < kernel->param_count; i++) {
        if (!kernel->params[i].is_pointer || !*(const uint64_t *)shape->args[i])
            continue;
        const uint64_t address = *(const uint64_t *)shape->args[i];
        unsigned char *bytes = find(address, 0);
        const struct extent *whole = &device.extents[(uint8_t)(address >> OFFSET_BITS)];
        if (bytes && !kernel->params[i].is_const && address < whole->address + whole->size_bytes)
            *bytes += stirred;
    }
    return true;
}

static bool attach(struct stream *stream, const struct extent **variables, int *count,
                   struct error *err)
{
    (void)stream, (void)err;
    *variables = &device.extents[VARIABLE];
    *count = 1;
    return true;
}

static int64_t capacity(void)
{
    return 1024;
}

static bool mark_slice(struct stream *stream, int slot, struct error *err)
{
    (void)stream, (void)err;
    REQUIRE(slot >= 0 && slot < SLICES_IN_FLIGHT);
    return true;
}

static bool await_slice(struct stream *stream, int slot, double *elapsed_ns, struct error *err)
{
    *elapsed_ns = SLICE_TARGET_NS / 4;
    return mark_slice(stream, slot, err);
}

/* The symbols all overlap. */
static uint64_t locate(const struct stream *stream, int symbol)
{
    (void)stream;
    REQUIRE(symbol >= 0 && symbol < device.manifest->app.symbol_count);
    return device.extents[VARIABLE].address;
}

int64_t machine_variable_bytes(const struct manifest *manifest)
{
    size_t size_bytes = 12;

    for (int i = 0; i < manifest->app.symbol_count; i++)
        size_bytes = GREATER(size_bytes, manifest->symbols[i].size_bytes);
    return (int64_t)size_bytes;
}

static const struct backend backend = {
    .capacity = capacity,
    .attach = attach,
    .upload = upload,
    .download = download,
    .set_bytes = set_bytes,
    .copy = copy,
    .launch = launch,
    .begin_slice = mark_slice,
    .end_slice = mark_slice,
    .await_slice = await_slice,
    .locate = locate,
};

static enum turn on_slice(void *context, const struct slice *slice)
{
    struct machine *machine = context;

    /* A slice with nothing for the device has taken the CPU long enough. */
    machine->slices_left -= slice->operations || slice->piece_count ? 1 : machine->slices_left;
    return machine->slices_left % 3 && machine->slices_left > 0 ? TURN_PAUSE_WHEN_LEAN : TURN_PAUSE;
}

static uint64_t allocate(int generation, int index, int64_t size_bytes)
{
    device.extents[index] = (struct extent){(uint64_t)(generation + 1) << GENERATION_BITS |
                                                (uint64_t)index << OFFSET_BITS,
                                            (size_t)size_bytes};
    if (size_bytes <= MACHINE_KEPT_BYTES)
        device.bytes[index] = memory_new((size_t)size_bytes, 1);
    return device.extents[index].address;
}

void machine_start(struct machine *machine, const struct manifest *manifest,
                   const struct unit *unit, int first, int end, int generation)
{
    const struct app *app = &manifest->app;
    struct error err;

    device.manifest = manifest;
    machine->space = (struct workspace){&backend, .manifest = manifest};
    /* While the setup runs, only the tables exist. */
    for (int i = 0; i < app->buffer_count; i++)
        if (first == app->setup_count || app->buffers[i].role == ROLE_TABLE)
            machine->space.addresses[i] = allocate(generation, i, unit_buffer_bytes(app, unit, i));
    allocate(generation, VARIABLE, machine_variable_bytes(manifest));
    REQUIRE_OK(variables_open(&machine->variables, &backend, NULL, &err), err);
    execution_begin(&machine->run, &machine->space, unit, first, end, on_slice, machine);
}

bool machine_run(struct machine *machine, int slices)
{
    const struct app *app = &machine->space.manifest->app;
    const struct place *place = &machine->run.place;
    struct error err = {0};

    for (machine->slices_left = slices;
         machine->slices_left > 0 && !execution_is_over(&machine->run);) {
        if (!fuzz_outcome(execution_advance(&machine->run, &err), &err)) {
            REQUIRE_OK(err.code == ERR_UNIT, err);
            return false;
        }
        /* Otherwise a checkpoint taken here would be refused. The setup has none. */
        REQUIRE(machine->run.end == app->setup_count || place_is_sound(place, app));
        REQUIRE(place_fraction(place) >= 0 && place_fraction(place) < 1 + 1e-9);
    }
    return true;
}

struct hash machine_digest(const struct machine *machine, uint64_t buffers)
{
    const struct workspace *space = &machine->space;
    struct hasher hasher;

    hasher_start(&hasher);
    hasher_add(&hasher, device.bytes[VARIABLE], device.extents[VARIABLE].size_bytes);
    for (int i = 0; i < space->manifest->app.buffer_count; i++)
        if (buffers >> i & 1 && device.bytes[i])
            hasher_add(&hasher, find(space->addresses[i], device.extents[i].size_bytes),
                       device.extents[i].size_bytes);
    return hasher_finish(&hasher);
}

void machine_stop(struct machine *machine)
{
    free(machine->variables.first_values);
    for (size_t i = 0; i < COUNT_OF(device.bytes); i++)
        free(device.bytes[i]);
    memset(&device, 0, sizeof device);
}
