// Compiled with COPY=1 and COPY=2, so that two units register one template kernel.
#include "ballast.h"
#include "ways.h"

template <int> __global__ void which(int *out) { *out = 7; }

static __global__ void own(int *out) { *out = COPY; }

#if COPY == 1
void launch_copy_1(int *out) {
    own<<<1, 1>>>(out);
    which<0><<<1, 1>>>(out);
}
#else
WAY(template_in_two_units, 27) {
    int *first = new_cell(), *second = new_cell();
    own<<<1, 1>>>(first);
    which<0><<<1, 1>>>(second);
    return finish(first) * 10 + finish(second);
}
#endif
