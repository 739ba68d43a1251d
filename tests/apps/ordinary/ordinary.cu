/* A whole CUDA program, as people write them. Nothing in it is left undefined by CUDA, so a GPU and
 * the CPU variant must agree. tests/harness/ordinary.py works the same out from the definitions. */
#include <cooperative_groups.h>
#include <cuComplex.h>
#include <cuda.h>
#include <cuda_runtime.h>
#include <device_launch_parameters.h>
#include <math_constants.h>
#include <stdio.h>
#include <stdlib.h>

#define HAS_LAYOUT(T, size, alignment) static_assert(sizeof(T) == size && alignof(T) == alignment)
HAS_LAYOUT(char1, 1, 1);
HAS_LAYOUT(char2, 2, 2);
HAS_LAYOUT(uchar3, 3, 1);
HAS_LAYOUT(uchar4, 4, 4);
HAS_LAYOUT(short2, 4, 4);
HAS_LAYOUT(short3, 6, 2);
HAS_LAYOUT(ushort4, 8, 8);
HAS_LAYOUT(int2, 8, 8);
HAS_LAYOUT(uint3, 12, 4);
HAS_LAYOUT(uint4, 16, 16);
HAS_LAYOUT(long2, 16, 16);
HAS_LAYOUT(ulonglong2, 16, 16);
HAS_LAYOUT(longlong3, 24, 8);
HAS_LAYOUT(float2, 8, 8);
HAS_LAYOUT(float3, 12, 4);
HAS_LAYOUT(float4, 16, 16);
HAS_LAYOUT(double2, 16, 16);
HAS_LAYOUT(double3, 24, 8);
HAS_LAYOUT(dim3, 12, 4);

__constant__ unsigned multipliers[2] = {2654435761U, 2246822519U};
__constant__ float samples[16] = {0.1F,   -0.7F,   0.5F,        1.5F,  2.5F,   -2.5F, 3.0F, 1e-3F,
                                  77.25F, -123.4F, 16777215.0F, 3e10F, -3e10F, 1e20F, 0.9F, -1.0F};

extern __shared__ unsigned words[];

template <typename T>
__device__ T *shared_as()
{
    extern __shared__ __align__(16) unsigned char bytes[];
    return reinterpret_cast<T *>(bytes);
}

__device__ __noinline__ unsigned mixed(unsigned n, int which)
{
    return (n + 1) * multipliers[which];
}

/* The block has two and a half warps. */
__global__ void __launch_bounds__(128, 1) cooperate(unsigned *__restrict__ out)
{
    __shared__ unsigned ring[80];
    const unsigned me = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    const unsigned lane = me % warpSize, mine = mixed(blockIdx.x * 80 + me, 0);
    const unsigned all = me < 64 ? ~0U : 0xffffU;
    const unsigned alike = all & (lane % 2 ? 0xaaaaaaaaU : 0x55555555U);
    int are_equal;

    out += (blockIdx.x * 80 + me) * 24;
    ring[me] = mine;
    shared_as<uint4>()[me] = make_uint4(me, mine, 0, ~mine);
    *out++ = __syncthreads_count(mine & 64);
    *out++ = ring[(me + 33) % 80];
    *out++ = words[(79 - me) * 4 + 3];
    *out++ = !!__syncthreads_and(me < 80) + 2 * !!__syncthreads_and(me != 70);
    *out++ = !!__syncthreads_or(me == 70) + 2 * !!__syncthreads_or(me == 80);
    ring[me] = ~mine;
    __syncwarp(all);
    *out++ = ring[me ^ 5];
    *out++ = __shfl_sync(all, mine, lane + 11, 8);
    *out++ = __shfl_up_sync(all, mine, 3);
    *out++ = __shfl_down_sync(all, mine, 5, 16);
    *out++ = __shfl_xor_sync(all, mine, 9, 8);
    *out++ = unsigned(__shfl_xor_sync(all, mine + 0.5, 1));
    *out++ = unsigned(__shfl_sync(all, 0x100000001ULL * me, 7) >> 32);
    if (lane % 2)
        *out++ = __shfl_sync(alike, mine, 3);
    else
        *out++ = __ballot_sync(alike, mine & 16);
    *out++ = __ballot_sync(all, mine & 4);
    *out++ = !!__all_sync(all, me != 40) + 2 * !!__any_sync(all, me == 70) +
             4 * !!__uni_sync(all, me < 48);
    *out++ = __match_any_sync(all, mine >> 30);
    *out++ = __match_all_sync(all, me / 48, &are_equal);
    *out++ = !!are_equal;
    *out++ = __reduce_add_sync(alike, mine);
    *out++ = __reduce_min_sync(all, int(mine));
    *out++ = __reduce_max_sync(all, mine);
    *out++ = __reduce_and_sync(all, me) + __reduce_or_sync(all, me << 8);
    *out++ = __reduce_xor_sync(all, mine);
    *out = __activemask() >> lane & 1;
}

namespace cg = cooperative_groups;

__global__ void grouped(unsigned *out)
{
    using namespace std;
    __shared__ unsigned ring[64];
    const cg::thread_block block = cg::this_thread_block();
    const cg::thread_block_tile<8> tile = cg::tiled_partition<8>(block);
    const unsigned me = block.thread_rank(), mine = mixed(me, 0);
    const cuComplex z = make_cuComplex(me, 2), square = cuCmulf(z, z);

    out += me * 8;
    ring[me] = mine;
    cg::sync(block);
    *out++ = ring[block.size() - 1 - me];
    *out++ = tile.meta_group_size() * 100 + tile.meta_group_rank() * 10 + tile.thread_rank();
    *out++ = tile.shfl_down(mine, 3) ^ tile.shfl_up(me, 1);
    *out++ = tile.shfl(mine, 2) ^ tile.shfl_xor(me, 4);
    *out++ = tile.ballot(mine & 8) + 256 * !!tile.any(me == 20) + 512 * !!tile.all(me < 20);
    *out++ = __float2int_rn(cuCimagf(square) + 1000 * cuCrealf(cuCdivf(square, z)));
    *out++ = __float_as_uint(min(CUDART_NAN_F, float(me)));
    *out = __float_as_uint(CUDART_PI_F) + min(me, 5U);
}

struct Tally {
    unsigned added;
    int taken, least;
    unsigned most, anded, ored, xored, rising, falling, swapped, exchanged;
    float halves;
    unsigned long long wide;
    double quarters;
};

__device__ unsigned cleared = ~0U, finished, baton, toll = 3;

__global__ void count(Tally *tally)
{
    const unsigned me = blockIdx.x * blockDim.x + threadIdx.x, mine = mixed(me, 1);
    __shared__ unsigned sum;

    if (threadIdx.x == 0)
        sum = 0;
    __syncthreads();
    atomicAdd_block(&sum, me);
    __syncthreads();
    if (threadIdx.x == 0)
        atomicAdd(&tally->added, sum);
    atomicSub(&tally->taken, int(__ldg(&toll)));
    atomicMin(&tally->least, int(mine));
    atomicMax(&tally->most, mine);
    atomicAnd(&cleared, ~(1U << me % 20));
    atomicOr(&tally->ored, 1U << me % 9);
    atomicXor(&tally->xored, mine);
    atomicInc(&tally->rising, 16);
    atomicDec(&tally->falling, 16);
    for (unsigned guess = 0, found;
         (found = atomicCAS(&tally->swapped, guess, guess + 7)) != guess;)
        guess = found;
    atomicAdd(&tally->exchanged, atomicExch(&baton, me));
    atomicAdd(&tally->halves, 0.5F);
    atomicAdd(&tally->wide, 1ULL << 33);
    atomicAdd(&tally->quarters, 0.25 * me);
    __threadfence();
    if (atomicAdd(&finished, 1) == gridDim.x * blockDim.x - 1) {
        __threadfence();
        tally->anded = atomicOr(&cleared, 0);
        atomicAdd(&tally->exchanged, atomicOr(&baton, 0));
    }
}

__global__ void exactly(unsigned long long *out)
{
    const unsigned me = threadIdx.x, a = mixed(me, 0), b = mixed(me, 1);
    const unsigned long long wide = 0x100000000ULL * a + b;
    const float x = samples[me], y = samples[(me + 1) % 16];
    const double z = __ddiv_rn(x, 3);
    const unsigned integers[] = {
        unsigned(__popc(a) + 100 * __popcll(wide)),
        unsigned(__clz(a >> me) + 100 * __clzll(wide >> me)),
        unsigned(__ffs(a << me) + 100 * __ffsll(wide << me)),
        __brev(a),
        __byte_perm(a, b, b & 0x7777),
        __umulhi(a, b),
        unsigned(__mulhi(a, b)),
        unsigned(__mul24(a, b)),
        __umul24(a, b),
        unsigned(__rhadd(a, b)),
        __uhadd(a, b),
        __sad(a, b, me),
        __usad(a, b, me),
        __funnelshift_l(a, b, 3 * me),
        __funnelshift_lc(a, b, 3 * me),
        __funnelshift_r(a, b, 3 * me),
        __funnelshift_rc(a, b, 3 * me),
        __dp4a(a, b, me),
        unsigned(__dp4a(int(a), int(b), 1)),
        unsigned(__float2int_rn(x)),
        unsigned(__float2int_rz(x)),
        unsigned(__float2int_ru(x)),
        unsigned(__float2int_rd(x)),
        __float2uint_rn(x),
        unsigned(__double2int_rd(z)),
        unsigned(__double2hiint(z)),
    };
    const float floats[] = {
        __fadd_rn(x, y),      __fadd_ru(x, y),      __fadd_rd(x, y),    __fsub_rz(x, y),
        __fmul_rn(x, y),      __fmul_ru(x, y),      __fdiv_rn(x, y),    __fdiv_rd(x, y),
        __frcp_rz(x),         __fmaf_rn(x, y, y),   __fmaf_ru(x, y, y), __fsqrt_rn(fabsf(x)),
        __int2float_rn(a),    __int2float_rz(a),    __uint2float_ru(a), __ull2float_rd(wide),
        __double2float_rn(z), __double2float_ru(z), __saturatef(x),     __int_as_float(a >> 2),
    };
    const double doubles[] = {
        __dadd_rd(z, y), __dmul_ru(z, z),       __fma_rn(z, z, y),
        __drcp_rz(z),    __ull2double_rz(wide), __hiloint2double(a >> 2, __double2loint(z)),
    };

    out += me * 56;
    for (const unsigned integer : integers)
        *out++ = integer;
    for (const float real : floats)
        *out++ = __float_as_uint(real);
    for (const double real : doubles)
        *out++ = __double_as_longlong(real);
    *out++ = __brevll(wide);
    *out++ = __umul64hi(wide, wide) ^ __mul64hi(wide, ~wide);
    *out++ = __float2ll_rn(x);
    *out = __double2ull_ru(z);
}

__global__ void roughly(double *reals, float *singles)
{
    const double p = (threadIdx.x + 0.5) / 16, x = 0.375 * threadIdx.x - 3;
    const float q = float(p), y = float(x);
    double2 turn;
    float4 turns;

    sincospi(x, &turn.x, &turn.y);
    sincospif(y, &turns.x, &turns.y);
    __sincosf(y, &turns.z, &turns.w);
    const double precise[] = {
        turn.x,
        turn.y,
        sinpi(p),
        cospi(p),
        rsqrt(p),
        rcbrt(p),
        rhypot(x, p),
        norm3d(x, p, 1),
        normcdf(x),
        normcdfinv(p),
        erfinv(p),
        erfcx(x),
        erfcinv(p * 1e-9),
        min(x, p) + max(x, 0.0),
    };
    const float quick[] = {
        turns.x,
        turns.y,
        turns.z,
        turns.w,
        rsqrtf(q),
        __expf(y),
        __logf(q),
        __sinf(y),
        __powf(q, y),
        __fdividef(y, q),
        erfinvf(q - 0.625F),
        rnorm3df(y, q, 1),
    };

    for (int i = 0; i < 14; i++)
        reals[threadIdx.x * 14 + i] = precise[i];
    for (int i = 0; i < 12; i++)
        singles[threadIdx.x * 12 + i] = quick[i];
}

/* The rest is the host's, and must neither run nor take room in a checkpoint. */
static float host_copy[1 << 24];

static struct Startled {
    Startled()
    {
        if (!getenv("ORDINARY_RUNS_ALONE"))
            abort();
    }
} startled;

#define CHECK(call)                                                                                \
    if (const cudaError_t failure = call; failure != cudaSuccess)                                  \
    return fprintf(stderr, "%s <<<\n", cudaGetErrorString(failure))

int main()
{
    cudaDeviceProp properties;
    cudaStream_t stream;
    cudaEvent_t done;
    unsigned *out;

    CHECK(cudaGetDeviceProperties(&properties, 0));
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaEventCreate(&done));
    CHECK(cudaMalloc(&out, sizeof host_copy));
    CHECK(cudaMemcpyToSymbol(samples, host_copy, sizeof samples));
    CHECK(cudaFuncSetAttribute(cooperate, cudaFuncAttributeMaxDynamicSharedMemorySize, 1280));
    if (properties.major >= 8)
        cooperate<<<(8 >> 2), dim3(10, 4, 2), 80 * sizeof(uint4), stream>>>(out);
    else
        count<<<1, 40>>>(reinterpret_cast<Tally *>(out));
    CHECK(cudaEventRecord(done, stream));
    CHECK(cudaMemcpy(host_copy, out, sizeof host_copy, cudaMemcpyDeviceToHost));
    return cudaFree(out);
}
