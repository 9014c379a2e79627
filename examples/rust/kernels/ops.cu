// Templates and a constant, which the program finds by the names that they have here.
namespace ops {

__constant__ float factors[2];

template <class T, int FACTOR>
__global__ void scale(int n, T* x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= factors[FACTOR];
}

// No host code launches the template here, so its instances have to be asked for.
template __global__ void scale<float, 0>(int, float*);
template __global__ void scale<float, 1>(int, float*);

}  // namespace ops
