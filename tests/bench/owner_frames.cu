/* The owner's GPU work, for `make bench-gpu`: frames that each fill the GPU for about 2 ms. A frame
 * is a fixed amount of arithmetic, so it takes longer when the GPU is shared.
 *
 * Prints "ready FRAME_MS", and rests. For each line of input, SECONDS, it runs frames back to back
 * for that long, and then prints a line of their "begin_ns,end_ns" on CLOCK_MONOTONIC, with spaces
 * between them. Start it on an idle GPU: that is when it sizes its frames. */
#include <algorithm>
#include <vector>

#include "tests/bench/bench.h"

constexpr double FRAME_NS = 2e6;
constexpr int BLOCK_THREADS = 256;

struct Scene {
    unsigned *pixels;
    int blocks;
    unsigned steps;
};

struct Frame {
    long long begin_ns, end_ns;
};

__global__ void shade(unsigned *pixels, unsigned steps)
{
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned x = i;

    for (unsigned step = 0; step < steps; step++)
        x = (x ^ x >> 15) * 0x2C1B3C6D + step;
    pixels[i] = x;
}

static Frame draw(const Scene &scene)
{
    const long long begin_ns = monotonic_ns();

    shade<<<scene.blocks, BLOCK_THREADS>>>(scene.pixels, scene.steps);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    return {begin_ns, monotonic_ns()};
}

static double median_frame_ns(const Scene &scene)
{
    std::vector<long long> took_ns(25);

    for (long long &one_ns : took_ns) {
        const Frame frame = draw(scene);

        one_ns = frame.end_ns - frame.begin_ns;
    }
    std::sort(took_ns.begin(), took_ns.end());
    return took_ns[took_ns.size() / 2];
}

static Scene make_scene()
{
    int processors, blocks_each;

    check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_each, shade, BLOCK_THREADS, 0));
    Scene scene = {nullptr, processors * blocks_each, 1000};
    check(cudaMalloc(&scene.pixels, sizeof *scene.pixels * scene.blocks * BLOCK_THREADS));
    /* Several times, since the GPU's clock rises under load. */
    for (int round = 0; round < 10; round++)
        scene.steps = std::clamp(scene.steps * FRAME_NS / median_frame_ns(scene), 1.0, 1e8);
    return scene;
}

static void play(const Scene &scene, double seconds)
{
    const long long end_ns = monotonic_ns() + static_cast<long long>(seconds * 1e9);
    std::vector<Frame> frames;

    do
        frames.push_back(draw(scene));
    while (frames.back().end_ns < end_ns);
    for (const Frame &frame : frames)
        printf("%lld,%lld%c", frame.begin_ns, frame.end_ns, &frame == &frames.back() ? '\n' : ' ');
    fflush(stdout);
}

int main()
{
    const Scene scene = make_scene();
    char line[64];

    printf("ready %.3f\n", median_frame_ns(scene) / 1e6);
    fflush(stdout);
    while (fgets(line, sizeof line, stdin))
        play(scene, number_within(line, 0, 3600, "each line must be seconds, from 0 to 3600"));
}
