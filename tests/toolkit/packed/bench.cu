#include "ballast.h"
// Each function makes a batch of launches, and returns the nanoseconds that one took.
#include <chrono>
#include <cstdlib>

static __global__ void nothing() {}

template <class Launch> static double batch(Launch launch) {
    // A batch fits in the stream's queue, so this times the host's work and not the GPU's.
    constexpr int LAUNCHES = 250;
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < LAUNCHES; i++) launch();
    std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
    if (cudaGetLastError() || cudaDeviceSynchronize()) std::exit(1);
    return elapsed.count() / LAUNCHES;
}

extern "C" double chevrons() {
    return batch([] { nothing<<<1, 1>>>(); });
}

extern "C" double launch_kernel() {
    return batch([] { cudaLaunchKernel((const void *)nothing, 1, 1, nullptr, 0, nullptr); });
}
