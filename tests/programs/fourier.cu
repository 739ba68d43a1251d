// Finds a tone with cuFFT, and prints its bin and a digest of the whole spectrum.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <cufft.h>
#include <vector>

int main()
{
    const int size = 1 << 20, tone = 1234;
    std::vector<cufftComplex> wave(size);
    const size_t bytes = size * sizeof wave[0];
    cufftComplex *on_gpu;
    cufftHandle plan;

    for (int i = 0; i < size; i++)
        wave[i] = {(float)cos(2 * M_PI * tone * i / size), (float)sin(2 * M_PI * tone * i / size)};
    if (cudaMalloc(&on_gpu, bytes) ||
        cudaMemcpy(on_gpu, wave.data(), bytes, cudaMemcpyHostToDevice) ||
        cufftPlan1d(&plan, size, CUFFT_C2C, 1) ||
        cufftExecC2C(plan, on_gpu, on_gpu, CUFFT_FORWARD) ||
        cudaMemcpy(wave.data(), on_gpu, bytes, cudaMemcpyDeviceToHost)) {
        fprintf(stderr, "failed: %s\n", cudaGetErrorString(cudaGetLastError()));
        return 1;
    }
    unsigned long long digest = 0, bits;
    int peak = 0;
    for (int i = 0; i < size; i++) {
        memcpy(&bits, &wave[i], sizeof bits);
        digest = digest * 31 + bits;
        if (wave[i].x > wave[peak].x)
            peak = i;
    }
    printf("peak %d digest %llx\n", peak, digest);
}
