// Runs saxpy.cu, which CMake packed and embedded, on GPU 0.
#include <cuda.h>
#include <kernpack.h>
#include <stdio.h>

#include "kernels.h"

enum { N = 1000, BLOCK = 256 };

int main(void) {
    kernpack_pack *pack;
    kernpack_module *module;
    CUfunction saxpy;
    if (kernpack_pack_from_bytes(kernels_data, kernels_size, &pack) ||
        kernpack_pack_load(pack, "saxpy", 0, &module) ||
        kernpack_module_kernel(module, "saxpy", &saxpy)) {
        fprintf(stderr, "error: %s\n", kernpack_last_error());
        return 1;
    }

    int n = N;
    float a = 2, values[N];
    for (int i = 0; i < n; i++) values[i] = (float)i;
    CUdeviceptr x, y;
    void *arguments[] = {&n, &a, &x, &y};
    if (cuCtxSetCurrent(kernpack_module_context(module)) ||
        cuMemAlloc(&x, sizeof values) || cuMemcpyHtoD(x, values, sizeof values) ||
        cuMemAlloc(&y, sizeof values) || cuMemcpyHtoD(y, values, sizeof values) ||
        cuLaunchKernel(saxpy, (N + BLOCK - 1) / BLOCK, 1, 1, BLOCK, 1, 1, 0, NULL, arguments, NULL) ||
        cuMemcpyDtoH(values, y, sizeof values) || cuMemFree(x) || cuMemFree(y)) {
        fprintf(stderr, "error: a CUDA call failed\n");
        return 1;
    }

    int right = 0;
    for (int i = 0; i < n; i++) right += values[i] == 3.0f * (float)i;
    printf("%s: %d of %d right\n", kernpack_module_origin(module), right, n);
    kernpack_module_free(module);
    kernpack_pack_free(pack);
    return right != n;
}
