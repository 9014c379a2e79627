// Each "way" is one way of being the first to use a translation unit's GPU code.
#pragma once

#include <cuda_runtime.h>

#include <string>
#include <vector>

// A copy of unit.cu. Its kernel stores `*variable + *constant`, at first 7 + 30, in its argument.
struct Unit {
    const void *kernel, *variable, *constant;
    void (*launch)(int *out, cudaStream_t stream);
};

struct Way {
    // `run` returns a result, which must be `expected` unless that is ANY, and the same in each link.
    Way(const char *name, long expected, long (*run)());
    const char *name;
    long expected;
    long (*run)();
};
constexpr long ANY = -1;

void add_unit(const Unit &unit);
// A unit that nothing has used yet.
Unit fresh_unit();

// Throws `error` unless it is cudaSuccess.
void check(cudaError_t error);
// An int on the GPU, at first 0; and its value once all work is done, after which it is freed.
int *new_cell();
long finish(int *cell);

extern "C" int run_ways(int count, char **names);

#define WAY(name, expected)                            \
    static long name();                                \
    static Way name##_way(#name, expected, name);      \
    static long name()
