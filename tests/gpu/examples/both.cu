// A tile kernel and an ordinary one in one source.
#include <cuda_tile.h>

namespace tiles = cuda::tiles;

__tile_global__ void triple(float* x) {
    auto places = x + tiles::iota<tiles::tile<int, tiles::shape<8>>>();
    tiles::store(places, tiles::load(places) * 3.0f);
}

__global__ void increment(float* x) { x[threadIdx.x] += 1; }
