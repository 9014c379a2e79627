// With WAYS_OUTSIDE_MAIN set, launches from a constructor.
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "ways.h"

static __global__ void answer(int *out) { *out = 42; }

static void report(const char *when) try {
    if (!std::getenv("WAYS_OUTSIDE_MAIN")) return;
    int *cell = new_cell();
    answer<<<1, 1>>>(cell);
    std::printf("%s: %ld\n", when, finish(cell));
} catch (const std::exception &error) {
    std::printf("%s: %s\n", when, error.what());
}

static const bool launched = (report("constructor"), true);
