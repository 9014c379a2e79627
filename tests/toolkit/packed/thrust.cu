#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/reduce.h>

#include "ways.h"

WAY(thrust_reduce, 499500) {
    check(cudaFree(nullptr));
    thrust::counting_iterator<int> zero(0);
    return thrust::reduce(thrust::device, zero, zero + 1000);
}
