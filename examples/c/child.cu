// The kernel that parent.cu launches.
__global__ void add_one(int n, float* x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += 1;
}
