/* tests/compat/older has a checkpoint of this app, so the app must stay as it is. */

typedef unsigned long long u64;

__global__ void begin(u64 *mark, u64 *words, unsigned char keeps)
{
    *mark = keeps ? (u64)(words + keeps - 1) : 0;
}

__global__ void spread(u64 *pad, unsigned count, const u64 *words, unsigned pass)
{
    u64 x = words[0] + words[1] + pass;

    for (unsigned i = 0; i < count; i++)
        pad[i] = x = (x ^ x >> 29) * 0xBF58476D1CE4E5B9 + 1;
}

__global__ void gather(u64 *words, const u64 *mark, const u64 *pad, unsigned count)
{
    u64 sum = 0;

    for (unsigned i = 0; i < count; i++)
        sum += pad[i];
    *(*mark ? (u64 *)*mark : words) += sum;
}

__global__ void finish(u64 *sum, const u64 *words)
{
    *sum = words[0] + words[1];
}
