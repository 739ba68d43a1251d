/* The baseline for `make bench-gpu`: Collatz's kernels in a bare launch loop on the CUDA runtime.
 * It shares no code with the runner. Each unit is one launch, and all are queued before the first
 * wait, so the GPU never rests.
 *
 * Usage: bare_collatz START COUNT UNITS. Prints the seconds taken, then each unit's total. */
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "kernels/collatz/collatz.cu"

static void check(cudaError_t result)
{
    if (result != cudaSuccess) {
        fprintf(stderr, "bare_collatz: %s\n", cudaGetErrorString(result));
        exit(1);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    const u64 start = strtoull(argv[1], nullptr, 10), count = strtoull(argv[2], nullptr, 10);
    const int units = atoi(argv[3]);
    unsigned short *delays;
    unsigned *jumps;
    Tally *tallies, tally;

    check(cudaMalloc(&jumps, JUMP_COUNT * sizeof *jumps));
    check(cudaMalloc(&delays, DELAY_COUNT * sizeof *delays));
    check(cudaMalloc(&tallies, units * sizeof *tallies));
    make_jumps<<<JUMP_COUNT / 256, 256>>>(jumps, delays);
    make_delays<<<(DELAY_COUNT - JUMP_COUNT) / 256, 256>>>(delays, jumps);
    search<<<1 << 20, 256>>>(tallies, jumps, delays, start, 0,
                             u64(BLOCK_STARTS) << 20); /* warms up */
    check(cudaMemset(tallies, 0, units * sizeof *tallies));
    check(cudaDeviceSynchronize());

    const auto began = std::chrono::steady_clock::now();
    for (int unit = 0; unit < units; unit++)
        search<<<(count + BLOCK_STARTS - 1) / BLOCK_STARTS, 256>>>(tallies + unit, jumps, delays,
                                                                   start + unit * count, 0, count);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    printf("%.6f\n",
           std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
    for (int unit = 0; unit < units; unit++) {
        check(cudaMemcpy(&tally, tallies + unit, sizeof tally, cudaMemcpyDeviceToHost));
        printf("%llu\n", tally.total);
    }
}
