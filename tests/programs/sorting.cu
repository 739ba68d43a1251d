// Sorts a shuffle of 0 to 2^22 - 1 with Thrust, and prints some of it and its sum.
#include <cstdio>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>

int main()
{
    const unsigned size = 1 << 22;
    thrust::host_vector<unsigned> shuffled(size);

    for (unsigned i = 0; i < size; i++)
        shuffled[i] = i * 2654435761u % size;
    thrust::device_vector<unsigned> numbers = shuffled;
    thrust::sort(numbers.begin(), numbers.end());
    printf("%u %u %llu\n", (unsigned)numbers[1000], (unsigned)numbers[size - 1],
           thrust::reduce(numbers.begin(), numbers.end(), 0ull));
}
