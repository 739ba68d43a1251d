/* The back end for the CPU: a bundle's CPU variant, loaded into this confined process. */
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/runner/backend.h"
#include "agent/runner/cpu_pool.h"
#include "agent/runner/sandbox.h"
#include "common/clock.h"

/* The most that the variant's instructions need. More would hide small overruns. */
#define BUFFER_ALIGNMENT 16
/* For the runner itself and the variant's code, beyond the buffers and the stacks. */
#define OVERHEAD_BYTES (512 * MIB)

struct stream {
    int64_t slice_ns[SLICES_IN_FLIGHT];
};

static struct {
    size_t page_bytes;
    const struct lull_variant *variant;
    struct extent variables; /* the variant's writable data */
    struct stream stream;
    uint64_t symbols[APP_MAX_STEPS];
} cpu;

static void *at(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static bool open_cpu(const struct backend_options *options, struct error *err)
{
    cpu.page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    if (options->is_guest)
        sandbox_give_way();
    return sandbox_before_threads(err) && cpu_pool_start(options->cpu_threads, err) &&
           sandbox_for_cpu(options->memory_bytes + OVERHEAD_BYTES +
                               2 * CPU_POOL_STACK_BYTES * options->cpu_threads,
                           err);
}

static int64_t capacity(void)
{
    return 0;
}

static bool start_thread(void *(*run)(void *context), void *context, pthread_t *thread,
                         struct error *err)
{
    (void)err;
    *thread = cpu_pool_lead(run, context);
    return true;
}

/* Finds the writable data of the loaded object that holds `cpu.variant`. */
static int find_variables(struct dl_phdr_info *object, size_t size, void *unused)
{
    uint64_t start = UINT64_MAX, end = 0, read_only_end = 0;
    bool is_variant = false;

    (void)size, (void)unused;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const uint64_t from = object->dlpi_addr + segment->p_vaddr, to = from + segment->p_memsz;

        is_variant |= (uintptr_t)cpu.variant >= from && (uintptr_t)cpu.variant < to;
        if (segment->p_type == PT_GNU_RELRO)
            read_only_end = to;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) {
            start = from;
            end = to;
        }
    }
    start = GREATER(start, read_only_end);
    if (is_variant && start < end)
        cpu.variables = (struct extent){start, end - start};
    return is_variant;
}

static bool find_symbols(void *library, int count)
{
    for (int i = 0; i < count; i++) {
        void *const *pointer = dlsym(library, word_printf(LULL_SYMBOL_PREFIX "%d", i).text);

        if (!pointer)
            return false;
        cpu.symbols[i] = (uintptr_t)*pointer;
    }
    return true;
}

static bool load(const struct manifest *manifest, int code_fd, struct error *err)
{
    void *library = sandbox_load_library(code_fd);

    if (!library)
        return error_set(err, ERR_SYSTEM, "this system cannot load the CPU variant: %s", dlerror());
    cpu.variant = dlsym(library, LULL_VARIANT_SYMBOL);
    if (!cpu.variant || cpu.variant->abi != LULL_VARIANT_ABI ||
        cpu.variant->kernel_count != (unsigned)manifest->app.kernel_count ||
        !find_symbols(library, manifest->app.symbol_count))
        return error_set(err, ERR_SYSTEM, "the CPU variant does not belong with its manifest");
    cpu_pool_offer_backwards((lull_backwards_function *)dlsym(library, LULL_BACKWARDS_SYMBOL));
    return true;
}

static bool open_stream(struct stream **stream, struct error *err)
{
    (void)err;
    *stream = &cpu.stream;
    return true;
}

static bool attach(struct stream *stream, const struct extent **variables, int *count,
                   struct error *err)
{
    (void)stream, (void)err;
    dl_iterate_phdr(find_variables, NULL);
    *variables = &cpu.variables;
    *count = cpu.variables.size_bytes > 0;
    return true;
}

static char *first_page(uint64_t address)
{
    return at(address / cpu.page_bytes * cpu.page_bytes);
}

/* A buffer ends at a guard page, so that a kernel that runs off its end faults. */
static bool allocate(size_t size, uint64_t *address, struct error *err)
{
    const size_t usable = ROUND_UP(size, cpu.page_bytes);
    char *pages = mmap(NULL, usable + cpu.page_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED)
        return error_errno(err, "cannot allocate %s", word_bytes((int64_t)size).text);
    mprotect(pages + usable, cpu.page_bytes, PROT_NONE);
    *address = (uintptr_t)(pages + usable - ROUND_UP(size, BUFFER_ALIGNMENT));
    return true;
}

static void release(struct extent allocation)
{
    munmap(first_page(allocation.address),
           ROUND_UP(allocation.size_bytes, cpu.page_bytes) + cpu.page_bytes);
}

static void protect(struct extent allocation, bool is_read_only)
{
    mprotect(first_page(allocation.address), ROUND_UP(allocation.size_bytes, cpu.page_bytes),
             is_read_only ? PROT_READ : PROT_READ | PROT_WRITE);
}

static bool upload(struct stream *stream, uint64_t address, const void *bytes, size_t size,
                   struct error *err)
{
    (void)stream, (void)err;
    memcpy(at(address), bytes, size);
    return true;
}

static bool download(struct stream *stream, void *bytes, uint64_t address, size_t size,
                     struct error *err)
{
    return upload(stream, (uintptr_t)bytes, at(address), size, err);
}

static bool copy(struct stream *stream, uint64_t to, uint64_t from, size_t size, struct error *err)
{
    return upload(stream, to, at(from), size, err);
}

static bool set_bytes(struct stream *stream, uint64_t address, unsigned char byte, size_t size,
                      struct error *err)
{
    (void)stream, (void)err;
    memset(at(address), byte, size);
    return true;
}

static bool launch(struct stream *stream, int kernel, const struct lull_launch *launch,
                   struct error *err)
{
    (void)stream, (void)err;
    cpu_pool_run(cpu.variant->kernels[kernel], launch);
    return true;
}

static bool finish(struct stream *stream, struct error *err)
{
    (void)stream, (void)err;
    return true;
}

static bool begin_slice(struct stream *stream, int slot, struct error *err)
{
    (void)err;
    stream->slice_ns[slot] = -clock_monotonic_ns();
    return true;
}

static bool end_slice(struct stream *stream, int slot, struct error *err)
{
    (void)err;
    stream->slice_ns[slot] += clock_monotonic_ns();
    return true;
}

static bool await_slice(struct stream *stream, int slot, double *elapsed_ns, struct error *err)
{
    (void)err;
    *elapsed_ns = (double)stream->slice_ns[slot];
    return true;
}

static uint64_t locate(const struct stream *stream, int symbol)
{
    (void)stream;
    return cpu.symbols[symbol];
}

const struct backend cpu_backend = {
    open_cpu, capacity,    start_thread, load,        open_stream, attach, allocate,
    release,  protect,     upload,       download,    set_bytes,   copy,   launch,
    finish,   begin_slice, end_slice,    await_slice, locate,
};
