#include "ballast.h"
#include "ways.h"

static __managed__ int shared = 5;

static __global__ void triple() { shared *= 3; }

// The host's read comes before anything else names the unit.
WAY(managed, 18) {
    int gpus;
    check(cudaGetDeviceCount(&gpus));
    shared += 1;
    triple<<<1, 1>>>();
    check(cudaDeviceSynchronize());
    return shared;
}
