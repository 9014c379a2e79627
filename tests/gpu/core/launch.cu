// Launches saxpy through the CUDA runtime, and exits 1 unless the result is right.
#include <cstdio>

#include "saxpy.cu"

int main() {
    float values[2] = {3, 4}, *device;
    cudaMalloc(&device, sizeof values);
    cudaMemcpy(device, values, sizeof values, cudaMemcpyHostToDevice);
    saxpy<<<1, 1>>>(1, 2, device, device + 1);
    cudaError_t error = cudaGetLastError();
    cudaMemcpy(values, device, sizeof values, cudaMemcpyDeviceToHost);
    printf("%s, y = %g\n", cudaGetErrorString(error), values[1]);
    return values[1] != 10;
}
