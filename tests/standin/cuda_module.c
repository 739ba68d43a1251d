/* The stand-in's modules. An image is the name of an app in the state, and each instance is a
 * copy of that app's CPU variant. A kernel's symbol is its number, and a variable's is the name of
 * the variant's pointer to it. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/standin/cuda_parts.h"

#define INSTANCES 33
#define VARIABLE_NAME "data"

struct CUmod_st {
    void *library;
    const struct lull_variant *variant;
    char *data, *first_data;
    size_t data_bytes;
    atomic_bool is_loaded;
};

static struct CUmod_st modules[STATE_MAX_APPS][INSTANCES], self_test_module;

static void run_self_test(const struct lull_launch *launch, unsigned long long block)
{
    unsigned *out = *(unsigned **)launch->args[0];

    for (unsigned thread = 0; thread < launch->block[0]; thread++) {
        const unsigned i = (unsigned)block * launch->block[0] + thread;

        out[i] = i * i + 12345;
    }
}

lull_block_function *const module_self_test = run_self_test;

/* The data is what stays writable of the last writable segment. */
static int find_data(struct dl_phdr_info *object, size_t size, void *wanted)
{
    CUmodule module = wanted;
    uintptr_t start = 0, end = 0, fixed_end = 0;
    bool is_module = false;

    (void)size;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        const uintptr_t from = object->dlpi_addr + part->p_vaddr;

        is_module |= (uintptr_t)module->variant - from < part->p_memsz;
        if (part->p_type == PT_GNU_RELRO)
            fixed_end = from + part->p_memsz;
        if (part->p_type == PT_LOAD && part->p_flags & PF_W)
            start = from, end = from + part->p_memsz;
    }
    start = GREATER(start, fixed_end);
    module->data = (char *)start; /* NOLINT(performance-no-int-to-ptr) */
    module->data_bytes = end - start;
    return is_module;
}

static void preload(CUmodule module, const char *app, int instance)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s.%d.so", state_folder, app, instance);
    module->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    module->variant = module->library ? dlsym(module->library, LULL_VARIANT_SYMBOL) : NULL;
    if (!module->variant) {
        fprintf(stderr, "the stand-in driver cannot load a CPU variant: %s\n", dlerror());
        abort();
    }
    dl_iterate_phdr(find_data, module);
    module->first_data = malloc(module->data_bytes);
    if (!module->first_data)
        abort();
    memcpy(module->first_data, module->data, module->data_bytes);
}

void module_preload(void)
{
    for (int app = 0; app < state->app_count; app++)
        for (int i = 0; i < INSTANCES; i++)
            preload(&modules[app][i], state->apps[app], i);
}

bool module_holds(CUdeviceptr address, size_t size)
{
    for (int app = 0; app < STATE_MAX_APPS; app++)
        for (CUmodule one = modules[app]; one < modules[app] + INSTANCES; one++)
            if (one->is_loaded && size <= one->data_bytes &&
                address - (uintptr_t)one->data <= one->data_bytes - size)
                return true;
    return false;
}

static CUresult take_instance(CUmodule instances, CUmodule *module)
{
    for (CUmodule one = instances; one < instances + INSTANCES; one++)
        if (!atomic_exchange(&one->is_loaded, true)) {
            memcpy(one->data, one->first_data, one->data_bytes);
            *module = one;
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    TRY(context_check());
    if (strncmp(image, ".version", strlen(".version")) == 0) {
        *module = &self_test_module;
        return CUDA_SUCCESS;
    }
    for (int app = 0; app < STATE_MAX_APPS; app++)
        if (modules[app][0].variant && strcmp(image, state->apps[app]) == 0)
            return take_instance(modules[app], module);
    return CUDA_ERROR_INVALID_IMAGE;
}

static CUresult check_module(CUmodule module)
{
    TRY(context_check());
    return module == &self_test_module || (module && module->is_loaded) ? CUDA_SUCCESS
                                                                        : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuModuleUnload(CUmodule module)
{
    TRY(check_module(module));
    module->is_loaded = false;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    char *end;
    const unsigned long number = strtoul(name, &end, 10);

    TRY(check_module(module));
    if (module == &self_test_module && strcmp(name, "lull_self_test") == 0)
        *function = (CUfunction)&module_self_test;
    else if (module->variant && end > name && !*end && number < module->variant->kernel_count)
        *function = (CUfunction)&module->variant->kernels[number];
    else
        return CUDA_ERROR_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
    TRY(check_module(module));
    if (!module->data_bytes)
        return CUDA_ERROR_NOT_FOUND;
    char *const *start =
        strcmp(name, VARIABLE_NAME) == 0 ? &module->data : dlsym(module->library, name);
    if (!start)
        return CUDA_ERROR_NOT_FOUND;
    if (address)
        *address = (uintptr_t)*start;
    if (size)
        *size = (size_t)(module->data + module->data_bytes - *start);
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    (void)attribute, (void)value;
    TRY(context_check());
    return function ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}
