// Linked once as a unit that nothing launches, and once as a library's member that nothing needs.
__global__ void NAME(int *out) { *out = 1; }
