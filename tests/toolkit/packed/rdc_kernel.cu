#include "ways.h"

extern __device__ int factor;
__device__ int scale(int value);

static __global__ void scaled(int *out) { *out = scale(6); }

WAY(rdc, 54) {
    int nine = 9;
    check(cudaMemcpyToSymbol(factor, &nine, sizeof nine));
    int *cell = new_cell();
    scaled<<<1, 1>>>(cell);
    return finish(cell);
}

#ifdef WITH_CHILD
static __global__ void parent(int *out) { scaled<<<1, 1>>>(out); }

WAY(launch_from_the_gpu, 54) {
    int *cell = new_cell();
    parent<<<1, 1>>>(cell);
    return finish(cell);
}
#endif
