/* The stand-in's memory: the process's own, counted against the GPU's. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/standin/cuda_parts.h"

#define ALIGNMENT 256
#define JUNK 0xa5

struct allocation {
    struct allocation *next;
    struct holder *holder;
    CUdeviceptr address;
    size_t size, mapped_bytes;
    char *pages;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation *allocations;

static void *at(CUdeviceptr address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* It ends at a guard page, so that a kernel that runs off its end faults. */
static bool map_pages(struct allocation *made)
{
    const size_t page_bytes = (size_t)getpagesize(), usable = round_up(made->size, page_bytes);

    made->mapped_bytes = usable + page_bytes;
    made->pages =
        mmap(NULL, made->mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (made->pages == MAP_FAILED)
        return false;
    mprotect(made->pages + usable, page_bytes, PROT_NONE);
    memset(made->pages, JUNK, usable);
    made->address = (uintptr_t)(made->pages + usable - round_up(made->size, ALIGNMENT));
    return true;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    TRY(context_check());
    if (size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    struct allocation *made =
        size <= (size_t)context_current->gpu->memory_bytes ? malloc(sizeof *made) : NULL;
    if (!made)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *made = (struct allocation){.holder = context_current->holder, .size = size};
    /* Counted first, so that two processes cannot both take the last bytes. */
    made->holder->allocated_bytes += (int64_t)size;
    if (state_free_bytes(context_current->gpu) < 0 || !map_pages(made)) {
        made->holder->allocated_bytes -= (int64_t)size;
        free(made);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = made->address;
    pthread_mutex_lock(&lock);
    made->next = allocations;
    allocations = made;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
    struct allocation **link = &allocations;

    TRY(context_check());
    pthread_mutex_lock(&lock);
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    struct allocation *found = *link;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&lock);
    if (!found)
        return address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    munmap(found->pages, found->mapped_bytes);
    found->holder->allocated_bytes -= (int64_t)found->size;
    free(found);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    TRY(context_check());
    const int64_t left = state_free_bytes(context_current->gpu);
    *free_bytes = (size_t)GREATER(left, 0);
    *total_bytes = (size_t)context_current->gpu->memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void **memory, size_t size)
{
    TRY(context_check());
    if (posix_memalign(memory, ALIGNMENT, size) != 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    memset(*memory, JUNK, size);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory)
{
    TRY(context_check());
    free(memory);
    return CUDA_SUCCESS;
}

static CUresult check_range(CUdeviceptr address, size_t size)
{
    bool found = size == 0;

    TRY(context_check());
    pthread_mutex_lock(&lock);
    for (const struct allocation *one = allocations; one && !found; one = one->next)
        found = size <= one->size && address - one->address <= one->size - size;
    pthread_mutex_unlock(&lock);
    return found || module_holds(address, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult copy(void *to, const void *from, size_t size, CUdeviceptr on_device)
{
    TRY(check_range(on_device, size));
    if (size)
        memmove(to, from, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    (void)stream;
    return copy(at(to), from, size, to);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    (void)stream;
    return copy(to, at(from), size, from);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    (void)stream;
    TRY(check_range(from, size));
    return copy(at(to), at(from), size, to);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream)
{
    (void)stream;
    TRY(check_range(to, size));
    if (size)
        memset(at(to), byte, size);
    return CUDA_SUCCESS;
}
