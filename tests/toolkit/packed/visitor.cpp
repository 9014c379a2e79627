// Is the first to use units of another library, by the addresses of their kernels and variables.
#include "ways.h"

WAY(launch_from_another_library, 37) {
    int *cell = new_cell();
    void *arguments[] = {&cell};
    check(cudaLaunchKernel(fresh_unit().kernel, dim3(1), dim3(1), arguments, 0, nullptr));
    return finish(cell);
}

WAY(read_from_another_library, 7) {
    int value = 0;
    check(cudaMemcpyFromSymbol(&value, fresh_unit().variable, sizeof value));
    return value;
}
