// Linked last: managed memory does not survive a reset.
#include "ways.h"

static long run(const Unit &unit) {
    int *cell = new_cell();
    unit.launch(cell, nullptr);
    return finish(cell);
}

WAY(reset, 373737) {
    Unit used = fresh_unit();
    long before = run(used);
    check(cudaDeviceReset());
    return before * 10000 + run(used) * 100 + run(fresh_unit());
}
