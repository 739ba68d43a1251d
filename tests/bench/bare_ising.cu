/* A baseline for `make bench-gpu`: ising_bytes in a bare launch loop on the CUDA runtime. It
 * shares no code with the runner. Each half-sweep is one launch, and nothing waits until the end.
 *
 * Usage: bare_ising SIZE TEMPERATURE SWEEPS SEED. Prints the seconds taken, the energy and the
 * magnetisation, each on its own line. */
#include "tests/apps/ising_bytes/ising_bytes.cu"
#include "tests/bench/bench.h"

constexpr long long WARM_UP_NS = 300000000;

struct Lattice {
    unsigned size, strips; /* of each colour */
    unsigned char *colours[2];
    unsigned *thresholds;
    Tally *tally;
    Averages *averages;
};

static Lattice allocate(unsigned size)
{
    Lattice lattice = {size, size * ((size / 2 + STRIP_SPINS - 1) / STRIP_SPINS)};

    for (unsigned char *&spins : lattice.colours)
        check(cudaMalloc(&spins, lattice.strips * sizeof(Strip)));
    check(cudaMalloc(&lattice.thresholds, 2 * sizeof *lattice.thresholds));
    check(cudaMalloc(&lattice.tally, sizeof *lattice.tally));
    check(cudaMalloc(&lattice.averages, sizeof *lattice.averages));
    return lattice;
}

static Averages simulate(const Lattice &lattice, double temperature, unsigned sweeps, u64 seed)
{
    const unsigned settling = sweeps / 2;
    Averages averages;

    for (unsigned char *spins : lattice.colours)
        check(cudaMemset(spins, 0, lattice.strips * sizeof(Strip)));
    check(cudaMemset(lattice.tally, 0, sizeof *lattice.tally));
    make_thresholds<<<1, 2>>>(lattice.thresholds, temperature);
    for (unsigned sweep = 0; sweep < sweeps; sweep++) {
        for (unsigned colour = 0; colour < 2; colour++)
            update<<<(lattice.strips + 255) / 256, 256>>>(
                lattice.colours[colour], lattice.colours[1 - colour], lattice.tally,
                lattice.thresholds, lattice.size, seed, sweep, colour,
                colour == 1 && sweep >= settling, 0, lattice.strips);
        if (sweep >= settling)
            end_sweep<<<1, 1>>>(lattice.tally, lattice.size);
    }
    finish<<<1, 1>>>(lattice.averages, lattice.tally, lattice.size, sweeps - settling);
    check(cudaGetLastError());
    check(cudaMemcpy(&averages, lattice.averages, sizeof averages, cudaMemcpyDeviceToHost));
    return averages;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        fail("usage: bare_ising SIZE TEMPERATURE SWEEPS SEED");
    const unsigned size = number_within(argv[1], 4, 65536, "SIZE must be from 4 to 65536");
    const double temperature =
        number_within(argv[2], 0.1, 100, "TEMPERATURE must be from 0.1 to 100");
    const unsigned sweeps = number_within(argv[3], 1, 1e9, "SWEEPS must be from 1 to 1e9");
    char *end;
    const u64 seed = strtoull(argv[4], &end, 10);

    if (size % 2)
        fail("SIZE must be even");
    if (end == argv[4] || *end)
        fail("SEED must be a whole number");
    const Lattice lattice = allocate(size);
    for (const long long warm_ns = monotonic_ns() + WARM_UP_NS; monotonic_ns() < warm_ns;)
        simulate(lattice, temperature, 10, seed);

    const long long began_ns = monotonic_ns();
    const Averages averages = simulate(lattice, temperature, sweeps, seed);
    printf("%.6f\n%.17g\n%.17g\n", (monotonic_ns() - began_ns) / 1e9, averages.energy,
           averages.magnetisation);
}
