/* tests/e2e/test_checking_apps.py reads these names. */
enum Fault {
    NONE,
    WRITES_INPUT,
    REWRITES_INPUT,
    LONG_LAUNCH,
    USES_ADDRESS,
    LACKS_BARRIER,
    SUMS_REALS,
    COUNTS_FROM_PIECE,
    KEEPS_SCRATCH,
    STORES_ADDRESS,
    STORES_POINTER,
    LEAVES_SHARED,
    TRAPS,
};

struct Answer {
    unsigned long long sum;
    float real;
};

__global__ void begin(Answer *answer, unsigned long long *bookmark, const unsigned *data, int fault)
{
    if (fault == SUMS_REALS)
        atomicAdd(&answer->real, 1.0F / (3 + threadIdx.x * threadIdx.x));
    if (threadIdx.x > 0)
        return;
    if (fault == WRITES_INPUT)
        const_cast<unsigned *>(data)[2047] = 1;
    if (fault == REWRITES_INPUT)
        atomicOr(const_cast<unsigned *>(data), 0);
    if (fault == USES_ADDRESS)
        answer->sum = reinterpret_cast<unsigned long long>(data);
    if (fault == STORES_ADDRESS || fault == STORES_POINTER)
        *bookmark = reinterpret_cast<unsigned long long>(data + (fault == STORES_POINTER));
    if (fault == TRAPS)
        __trap();
}

__global__ void copy_piece(unsigned *copy, const unsigned *data, unsigned first, unsigned length,
                           int fault)
{
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;

    if (i < length)
        copy[first + i] = data[fault == COUNTS_FROM_PIECE ? i : first + i];
}

__global__ void gather(unsigned *pad, const unsigned *copy, unsigned pass, int fault)
{
    if (fault != KEEPS_SCRATCH)
        pad[threadIdx.x] = 0;
    for (unsigned i = threadIdx.x; i < 512; i += 64)
        pad[threadIdx.x] += copy[512 * pass + i];
}

__global__ void add(Answer *answer, const unsigned *pad, int fault)
{
    __shared__ unsigned parts[64];

    parts[threadIdx.x] = 0;
    __syncthreads();
    parts[threadIdx.x] = pad[threadIdx.x];
    if (fault != LACKS_BARRIER)
        __syncthreads();
    for (int i = 0; i < 64 && threadIdx.x == 63; i++)
        answer->sum += parts[i];
}

__global__ void finish(Answer *answer, const unsigned long long *bookmark, const unsigned *data,
                       int fault)
{
    __shared__ unsigned never_cleared;

    if (fault == STORES_ADDRESS || fault == STORES_POINTER)
        answer->sum += *bookmark - reinterpret_cast<unsigned long long>(data);
    if (fault == LEAVES_SHARED)
        answer->sum += atomicAdd(&never_cleared, 1);
    for (int i = 0; fault == LONG_LAUNCH && i < 10000000; i++)
        answer->sum = answer->sum * answer->sum / 3 + i;
}
