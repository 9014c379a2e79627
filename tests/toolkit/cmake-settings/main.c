#include "kernels.h"

int main(void) { return kernels_data[0] == 0; }
