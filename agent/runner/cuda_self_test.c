/* Shows that a GPU computes, with no bundle involved, so that its faults are not blamed on one. */
#include <stdlib.h>

#include "agent/runner/cuda_driver.h"

#define BLOCKS 64
#define BLOCK_THREADS 256
#define COUNT ((size_t)BLOCKS * BLOCK_THREADS)
#define ADDEND 12345U

/* out[i] = i * i + 12345. As PTX, it needs no toolkit to build, and runs on every architecture. */
static const char code[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
                           ".visible .entry lull_self_test(.param .u64 out) {\n"
                           "  .reg .b32 %r<5>;\n  .reg .b64 %a<4>;\n"
                           "  ld.param.u64 %a0, [out];\n"
                           "  cvta.to.global.u64 %a1, %a0;\n"
                           "  mov.u32 %r0, %ctaid.x;\n"
                           "  mov.u32 %r1, %ntid.x;\n"
                           "  mov.u32 %r2, %tid.x;\n"
                           "  mad.lo.u32 %r3, %r0, %r1, %r2;\n"
                           "  mad.lo.u32 %r4, %r3, %r3, 12345;\n"
                           "  mul.wide.u32 %a2, %r3, 4;\n"
                           "  add.u64 %a3, %a1, %a2;\n"
                           "  st.global.u32 [%a3], %r4;\n"
                           "  ret;\n}\n";

static bool compute(const struct cuda_driver *driver, unsigned *out, struct error *err)
{
    const char *doing = "the GPU failed its self-test";
    const size_t size = COUNT * sizeof *out;
    CUdeviceptr address;
    CUfunction kernel;
    CUmodule module;
    CUstream stream;

    return cuda_check(driver, driver->cuModuleLoadData(&module, code), doing, err) &&
           cuda_check(driver, driver->cuModuleGetFunction(&kernel, module, "lull_self_test"), doing,
                      err) &&
           cuda_check(driver, driver->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), doing,
                      err) &&
           cuda_check(driver, driver->cuMemAlloc(&address, size), doing, err) &&
           cuda_check(driver,
                      driver->cuLaunchKernel(kernel, BLOCKS, 1, 1, BLOCK_THREADS, 1, 1, 0, stream,
                                             (void *[]){&address}, NULL),
                      doing, err) &&
           cuda_check(driver, driver->cuMemcpyDtoHAsync(out, address, size, stream), doing, err) &&
           cuda_check(driver, driver->cuStreamSynchronize(stream), doing, err) &&
           cuda_check(driver, driver->cuMemFree(address), doing, err) &&
           cuda_check(driver, driver->cuStreamDestroy(stream), doing, err);
}

bool cuda_self_test(const struct cuda_driver *driver, struct error *err)
{
    unsigned *out = memory_new(COUNT, sizeof *out);
    bool ok = compute(driver, out, err);

    for (unsigned i = 0; ok && i < COUNT; i++)
        ok = out[i] == i * i + ADDEND ||
             error_set(err, ERR_SYSTEM, "the GPU failed its self-test: it computed a wrong value");
    free(out);
    return ok;
}
