// Launches a kernel of child.cu from a kernel. The two sources are linked into one module.
__global__ void add_one(int n, float* x);

__global__ void launch_add_one(int n, float* x) { add_one<<<(n + 255) / 256, 256>>>(n, x); }
