#include "agent/runner/operations.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* CUDA's limits, held on the CPU too so that both refuse the same launches. */
#define BLOCK_MAX_THREADS 1024
#define SHARED_MAX_BYTES MIB
/* A multiprocessor holds only so many blocks, however small they are. */
#define BLOCK_LEAST_THREADS 64
/* The CPU variant reads a struct where it lies, with instructions that may need this. */
#define ARGUMENT_ALIGNMENT 64

bool operation_checked(struct workspace *space, bool succeeded)
{
    space->backend_failed |= !succeeded;
    return succeeded;
}

bool operation_number(const struct workspace *space, const struct expr *expr, const char *what,
                      wide_int least, wide_int greatest, wide_int *number, struct error *err)
{
    return !expr || expr_evaluate_between(expr, &space->values, what, least, greatest, number, err);
}

/* With no `count`, the part runs to the end of the whole. */
static bool find_part(const struct workspace *space, struct extent whole, size_t element_bytes,
                      const struct expr *start, const struct expr *count, struct extent *part,
                      struct error *err)
{
    const wide_int length = whole.size_bytes / element_bytes;
    wide_int offset = 0;

    if (!operation_number(space, start, "the offset", 0, length, &offset, err))
        return false;
    const size_t skipped_bytes = (size_t)offset * element_bytes;
    wide_int elements = length - offset;
    if (!operation_number(space, count, "the count", 0, elements, &elements, err))
        return false;
    *part =
        (struct extent){whole.address + skipped_bytes, count ? (size_t)elements * element_bytes
                                                             : whole.size_bytes - skipped_bytes};
    return true;
}

static size_t element_bytes_of(const struct workspace *space, struct span span)
{
    return space->manifest->app.buffers[span.buffer].element.size_bytes;
}

static bool find_extent(const struct workspace *space, struct span span, const struct expr *count,
                        struct extent *extent, struct error *err)
{
    const size_t element_bytes = element_bytes_of(space, span);
    int64_t length;

    return expr_count(&space->values, span.buffer, &length, err) &&
           find_part(space,
                     (struct extent){space->addresses[span.buffer], (size_t)length * element_bytes},
                     element_bytes, span.offset, count, extent, err);
}

static bool find_scalar(const struct workspace *space, const struct expr *expr, enum scalar type,
                        void *bytes, struct error *err)
{
    struct value value, converted;

    if (!expr_evaluate(expr, &space->values, &value, err))
        return false;
    if (!value_convert(value, type, &converted))
        return error_set(err, ERR_UNIT, "\"%.100s\" is %s%s, which does not fit the type %s",
                         expr->source, value.is_real ? "the real " : "", value_show(value).text,
                         scalar_names[type]);
    scalar_store(type, converted, bytes);
    return true;
}

static bool find_argument(const struct workspace *space, const struct argument *argument,
                          unsigned char *bytes, struct error *err)
{
    struct extent extent;

    memset(bytes, 0, argument->size_bytes);
    for (int i = 0; i < argument->part_count; i++) {
        const struct argument *part = &argument->parts[i];

        if (!find_argument(space, part, bytes + part->offset, err))
            return part->path[0] && error_prefix(err, "%s", part->path);
    }
    if (argument->kind == ARGUMENT_NUMBER)
        return find_scalar(space, argument->scalar, argument->type, bytes, err);
    if (argument->kind != ARGUMENT_BUFFER)
        return true;
    if (!find_extent(space, argument->span, NULL, &extent, err))
        return false;
    memcpy(bytes, &extent.address, sizeof extent.address);
    return true;
}

static bool find_shape(const struct workspace *space, const struct step *step,
                       struct lull_launch *launch, struct error *err)
{
    static const int most_blocks[] = {INT32_MAX, 65535, 65535}, most_threads[] = {1024, 1024, 64};
    wide_int shared_bytes = 0;

    for (int i = 0; i < 3; i++) {
        wide_int blocks = 1, threads = 1;

        if (!operation_number(space, step->grid[i], "the grid", 0, most_blocks[i], &blocks, err) ||
            !operation_number(space, step->block[i], "the block", 1, most_threads[i], &threads,
                              err))
            return false;
        launch->grid[i] = (unsigned)blocks;
        launch->block[i] = (unsigned)threads;
    }
    const unsigned threads = launch->block[0] * launch->block[1] * launch->block[2];
    if (threads > BLOCK_MAX_THREADS)
        return error_set(err, ERR_UNIT, "the block has %u threads; the limit is %d", threads,
                         BLOCK_MAX_THREADS);
    if (!operation_number(space, step->shared_bytes, "\"shared\"", 0, SHARED_MAX_BYTES,
                          &shared_bytes, err))
        return false;
    launch->shared_bytes = (unsigned)shared_bytes;
    return true;
}

static bool run_kernel(struct workspace *space, const struct step *step, double *threads,
                       struct error *err)
{
    _Alignas(ARGUMENT_ALIGNMENT) unsigned char
        bytes[KERNEL_MAX_STRUCT_BYTES + APP_MAX_ARGS * (int64_t)ARGUMENT_ALIGNMENT];
    void *pointers[APP_MAX_ARGS];
    struct lull_launch launch = {.args = pointers};
    size_t used_bytes = 0;

    if (!find_shape(space, step, &launch, err))
        return false;
    for (int i = 0; i < step->arg_count; i++) {
        pointers[i] = bytes + used_bytes;
        used_bytes += ROUND_UP(step->args[i].size_bytes, ARGUMENT_ALIGNMENT);
        if (!find_argument(space, &step->args[i], pointers[i], err))
            return error_prefix(err, "args[%d]", i);
    }
    *threads = (double)launch.grid[0] * launch.grid[1] * launch.grid[2] *
               GREATER(launch.block[0] * launch.block[1] * launch.block[2], BLOCK_LEAST_THREADS);
    if (*threads == 0)
        return true;
    return operation_checked(space,
                             space->backend->launch(space->stream, step->kernel, &launch, err));
}

/* Writes the element once, and then doubles it. */
static bool repeat_element(const struct workspace *space, struct extent to, const void *element,
                           size_t element_bytes, struct error *err)
{
    bool ok = space->backend->upload(space->stream, to.address, element, element_bytes, err);

    for (size_t done = element_bytes; ok && done < to.size_bytes; done *= 2)
        ok = space->backend->copy(space->stream, to.address + done, to.address,
                                  LESSER(done, to.size_bytes - done), err);
    return ok;
}

static bool run_fill(struct workspace *space, const struct step *step, struct error *err)
{
    const struct field *element = &space->manifest->app.buffers[step->to.buffer].element;
    unsigned char bytes[8] = {0};
    struct extent to;
    wide_int zero;

    if (!find_extent(space, step->to, step->count, &to, err))
        return false;
    if (element->members
            ? !operation_number(space, step->value, "for records, the value", 0, 0, &zero, err)
            : step->value && !find_scalar(space, step->value, element->type, bytes, err))
        return false;
    if (to.size_bytes == 0)
        return true;
    if (element->members || memcmp(bytes, bytes + 1, element->size_bytes - 1) == 0)
        return operation_checked(space, space->backend->set_bytes(space->stream, to.address,
                                                                  bytes[0], to.size_bytes, err));
    return operation_checked(space, repeat_element(space, to, bytes, element->size_bytes, err));
}

static struct extent symbol_extent(const struct workspace *space, const struct step *step)
{
    return (struct extent){space->backend->locate(space->stream, step->symbol),
                           space->manifest->symbols[step->symbol].size_bytes};
}

static bool set_symbol(struct workspace *space, const struct step *step, struct error *err)
{
    const struct extent to = symbol_extent(space, step);
    unsigned char *bytes = memory_new(to.size_bytes, 1);
    const bool ok = find_argument(space, step->args, bytes, err) &&
                    operation_checked(space, space->backend->upload(space->stream, to.address,
                                                                    bytes, to.size_bytes, err));

    free(bytes);
    return ok;
}

/* A symbol is measured in the elements of the buffer at the other end. */
static bool find_ends(const struct workspace *space, const struct step *step, struct extent *from,
                      struct extent *to, struct error *err)
{
    return (step->kind == STEP_FROM_SYMBOL
                ? find_part(space, symbol_extent(space, step), element_bytes_of(space, step->to),
                            step->from.offset, step->count, from, err)
                : find_extent(space, step->from, step->count, from, err)) &&
           (step->kind == STEP_TO_SYMBOL
                ? find_part(space, symbol_extent(space, step), element_bytes_of(space, step->from),
                            step->to.offset, NULL, to, err)
                : find_extent(space, step->to, NULL, to, err));
}

static bool run_copy(struct workspace *space, const struct step *step, struct error *err)
{
    struct extent from, to;

    if (!find_ends(space, step, &from, &to, err))
        return false;
    if (step->count ? from.size_bytes > to.size_bytes : from.size_bytes != to.size_bytes)
        return error_set(err, ERR_UNIT,
                         "it would copy %zu bytes into %zu; to copy a part, give a \"count\"",
                         from.size_bytes, to.size_bytes);
    if (from.size_bytes == 0)
        return true;
    if (from.address < to.address + from.size_bytes && to.address < from.address + from.size_bytes)
        return error_set(err, ERR_UNIT, "the two parts overlap");
    return operation_checked(
        space, space->backend->copy(space->stream, to.address, from.address, from.size_bytes, err));
}

bool operation_run(struct workspace *space, const struct step *step, double *threads,
                   struct error *err)
{
    if (step->kind == STEP_KERNEL)
        return run_kernel(space, step, threads, err);
    if (step->kind == STEP_SET_SYMBOL)
        return set_symbol(space, step, err);
    return step->kind == STEP_FILL ? run_fill(space, step, err) : run_copy(space, step, err);
}
