/* What the benchmarks' programs on the CUDA runtime have in common. */
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>

[[noreturn]] inline void fail(const char *why)
{
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, why);
    exit(1);
}

inline void check(cudaError_t result)
{
    if (result != cudaSuccess)
        fail(cudaGetErrorString(result));
}

/* Ends the program, saying `wanted`, unless the text is a number within the bounds. */
inline double number_within(const char *text, double least, double most, const char *wanted)
{
    char *end;
    const double number = strtod(text, &end);

    if (end == text || (*end && *end != '\n') || !(number >= least && number <= most))
        fail(wanted);
    return number;
}

inline long long monotonic_ns()
{
    timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
