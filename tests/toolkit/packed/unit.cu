// Everything here is static, so the object can be linked many times, and is a new unit each time.
#include "ways.h"

static __device__ int variable = 7;
static __constant__ int constant = 30;

static __global__ void store(int *out) { *out = variable + constant; }

static void launch(int *out, cudaStream_t stream) { store<<<1, 1, 0, stream>>>(out); }

static const bool added = (add_unit({(const void *)store, &variable, &constant, launch}), true);
