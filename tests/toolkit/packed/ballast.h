// Gives a unit enough GPU code for packing to save more than the runtime takes.
static __device__ __attribute__((used)) int ballast[1 << 18] = {1};
