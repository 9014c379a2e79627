#include "ways.h"

int main(int argc, char **argv) { return run_ways(argc - 1, argv + 1); }
