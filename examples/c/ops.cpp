// Runs the kernels of ops.cu, count.cu and parent.cu, which CMake packed and embedded, on GPU 0.
#include <cuda.h>

#include <iostream>
#include <kernpack.hpp>
#include <numeric>

#include "kernels.h"

constexpr int N = 1000, BLOCK = 256, GRID = (N + BLOCK - 1) / BLOCK;

void check(CUresult result) {
    if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

template <class... Arguments>
void launch(const kernpack::Kernel &kernel, int grid, int block, Arguments... arguments) {
    void *pointers[] = {&arguments...};
    check(cuLaunchKernel(kernel.get(), grid, 1, 1, block, 1, 1, 0, nullptr, pointers, nullptr));
    check(cuCtxSynchronize());
}

// Fails unless each x[i] is 3 * i + offset.
void expect(CUdeviceptr x, int offset) {
    float values[N];
    check(cuMemcpyDtoH(values, x, sizeof values));
    for (int i = 0; i < N; i++)
        if (values[i] != static_cast<float>(3 * i + offset)) throw std::runtime_error("wrong result");
}

// Loads a module that not every GPU has code for.
std::optional<kernpack::Module> load_if_it_fits(const kernpack::Pack &pack, const std::string &name) {
    try {
        return pack.load(name, 0);
    } catch (const kernpack::Error &error) {
        if (error.status() != KERNPACK_NO_IMAGE) throw;
        std::cout << name << ": skipped\n";
        return std::nullopt;
    }
}

int main() try {
    auto pack = kernpack::Pack::from_bytes(kernels_data, kernels_size);
    kernpack::Module ops = pack.load("ops", 0);
    auto count = load_if_it_fits(pack, "count"), nested = load_if_it_fits(pack, "nested");
    check(cuCtxSetCurrent(ops.context()));

    float values[N], factors[] = {2, 3};
    std::iota(values, values + N, 0.0f);
    CUdeviceptr x;
    check(cuMemAlloc(&x, sizeof values));
    check(cuMemcpyHtoD(x, values, sizeof values));

    check(cuMemcpyHtoD(ops.variable("ops::factors").address(), factors, sizeof factors));
    launch(ops.kernel("ops::scale<float, 1>"), GRID, BLOCK, N, x);
    expect(x, 0);
    std::cout << "ops: right, from the " << ops.origin() << '\n';

    if (count) {
        unsigned found = 0;
        CUdeviceptr counter;
        check(cuMemAlloc(&counter, sizeof found));
        check(cuMemcpyHtoD(counter, &found, sizeof found));
        launch(count->kernel("count_above"), GRID, BLOCK, N, x, 299.0f, counter);
        check(cuMemcpyDtoH(&found, counter, sizeof found));
        check(cuMemFree(counter));
        if (found != 900) throw std::runtime_error("wrong count");
        std::cout << "count: right, from the " << count->origin() << '\n';
    }
    if (nested) {
        launch(nested->kernel("launch_add_one"), 1, 1, N, x);
        expect(x, 1);
        std::cout << "nested: right, from the " << nested->origin() << '\n';
    }
    check(cuMemFree(x));
} catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}
