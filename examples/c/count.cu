// Adds to `*count` how many of x are above `limit`. `__reduce_add_sync` needs sm_80 or later.
__global__ void count_above(int n, const float* x, float limit, unsigned* count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned in_warp = __reduce_add_sync(~0u, unsigned{i < n && x[i] > limit});
    if (threadIdx.x % warpSize == 0) atomicAdd(count, in_warp);
}
