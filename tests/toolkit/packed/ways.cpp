// A way is one manner of using GPU code through the CUDA runtime, such as a `<<<>>>` launch.
// This runs the named ways, or all of them, and prints a line for each.
//
// WAYS_WITHOUT_RESULTS is for a CUDA runtime that runs no kernels: a way then only has to end
// without an error.
#include "ways.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

template <class T> static std::vector<T> &all() {
    static std::vector<T> items;
    return items;
}

Way::Way(const char *name, long expected, long (*run)()) : name(name), expected(expected), run(run) {
    all<Way>().push_back(*this);
}

void add_unit(const Unit &unit) { all<Unit>().push_back(unit); }

Unit fresh_unit() {
    if (all<Unit>().empty()) throw std::logic_error("link more copies of unit.o");
    Unit unit = all<Unit>().back();
    all<Unit>().pop_back();
    return unit;
}

void check(cudaError_t error) {
    if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorName(error));
}

int *new_cell() {
    int *cell;
    check(cudaMalloc(&cell, sizeof *cell));
    check(cudaMemset(cell, 0, sizeof *cell));
    check(cudaDeviceSynchronize());
    return cell;
}

long finish(int *cell) {
    int value;
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    check(cudaMemcpy(&value, cell, sizeof value, cudaMemcpyDeviceToHost));
    check(cudaFree(cell));
    return value;
}

int run_ways(int count, char **names) {
    int failures = 0;
    for (const Way &way : all<Way>()) {
        if (count && std::find(names, names + count, std::string(way.name)) == names + count) continue;
        try {
            long result = way.run();
            bool right = way.expected == ANY || result == way.expected;
            if (std::getenv("WAYS_WITHOUT_RESULTS")) {
                std::printf("%s: done\n", way.name);
            } else {
                std::printf("%s: %ld%s\n", way.name, result, right ? "" : " is wrong");
                failures += !right;
            }
        } catch (const std::exception &error) {
            std::printf("%s: %s\n", way.name, error.what());
            cudaGetLastError();
            failures++;
        }
        std::fflush(stdout);
    }
    return failures != 0;
}
