/* An owner's program that wants much of the GPU's memory at once, for `make bench-gpu`.
 *
 * Usage: owner_grab FRACTION. Asks once for that fraction of the GPU's total memory, and writes to
 * all that it gets. Prints one line: "ok" or "failed", and then the nanoseconds on CLOCK_MONOTONIC
 * of its own start, and of the allocation's start and end. Either way its exit status is 0. */
#include "tests/bench/bench.h"

int main(int argc, char **argv)
{
    const long long started_ns = monotonic_ns();
    size_t free_bytes = 0, total_bytes = 0;
    void *memory = nullptr;

    if (argc != 2)
        fail("usage: owner_grab FRACTION");
    const double fraction = number_within(argv[1], 1e-6, 1, "FRACTION must be from 1e-6 to 1");
    /* This makes the context, for which a full GPU may have no room either. */
    cudaError_t result = cudaMemGetInfo(&free_bytes, &total_bytes);
    const size_t size_bytes = fraction * total_bytes;

    const long long asked_ns = monotonic_ns();
    if (result == cudaSuccess)
        result = cudaMalloc(&memory, size_bytes);
    const long long answered_ns = monotonic_ns();

    if (result == cudaSuccess)
        result = cudaMemset(memory, 1, size_bytes);
    if (result == cudaSuccess)
        result = cudaDeviceSynchronize();
    if (result != cudaErrorMemoryAllocation)
        check(result);
    printf("%s %lld %lld %lld\n", result == cudaSuccess ? "ok" : "failed", started_ns, asked_ns,
           answered_ns);
}
