// As much of libcuda as makes a real cudart look up all its functions.
//
// Each load writes what it was given to a file, `LOAD.0` for a module's own fatbin and `LOAD.1` and so
// on for its `-rdc` input, where LOAD is the process and a number. GPUS lists compute capabilities.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_SUPPORTED = 801, MAJOR = 75, WRAPPER = 0x466243b1 };

struct fatbin { uint64_t start, len; };
struct wrapper { int magic, version; struct fatbin *fatbin, **link_inputs; };
struct library { const struct fatbin *code; uint64_t sum; };

static uint64_t sum(const struct fatbin *fatbin) {
    uint64_t sum = 0;
    for (uint64_t i = 0; i < fatbin->len; i++) sum = sum * 31 + ((const char *)(fatbin + 1))[i];
    return sum;
}

static void save(int load, int part, const struct fatbin *fatbin) {
    char name[64];
    sprintf(name, "%d-%05d.%d", getpid(), load, part);
    FILE *file = fopen(name, "w");
    fwrite(fatbin, 1, sizeof *fatbin + fatbin->len, file);
    fclose(file);
}

int cuLibraryLoadData(struct library **library, const struct wrapper *wrapper) {
    static _Atomic int loads;
    if (wrapper->magic != WRAPPER) abort();
    if (!getenv("FORGET")) {
        int load = loads++;
        save(load, 0, wrapper->fatbin);
        for (int i = 0; wrapper->version == 2 && wrapper->link_inputs[i]; i++) save(load, i + 1, wrapper->link_inputs[i]);
    }
    *library = malloc(sizeof **library);
    **library = (struct library){wrapper->fatbin, sum(wrapper->fatbin)};
    return 0;
}

// cudart promises the driver that the code stays as it is until here.
int cuLibraryUnload(struct library *library) {
    if (sum(library->code) != library->sum) abort();
    free(library);
    return 0;
}

int cuLibraryLoadFromFile(void) { abort(); }
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }

// GPUS is like "90,86": each GPU takes the digits up to a comma.
static int gpu(int ordinal) {
    const char *rest = getenv("GPUS");
    while (rest && ordinal--) rest = strchr(rest, ','), rest = rest ? rest + 1 : NULL;
    return rest ? atoi(rest) : 0;
}

int cuDeviceGetCount(int *count) {
    for (*count = 0; gpu(*count);) ++*count;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return *value = attribute == MAJOR ? gpu(device) / 10 : gpu(device) % 10, 0;
}

static int not_supported(void) { return NOT_SUPPORTED; }

// cudart asks `cuGetProcAddress` for itself, and under a profiler gets another function, like this one.
static int second_lookup(const char *name, void **found, int version, uint64_t flags, int *status) {
#define OFFER(function) !strcmp(name, #function) ? (void *)function
    *found = OFFER(cuLibraryLoadData) : OFFER(cuLibraryUnload) : OFFER(cuLibraryLoadFromFile) : OFFER(cuDriverGetVersion)
           : !strcmp(name, "cuGetProcAddress") && version >= 12000 ? (void *)second_lookup : (void *)not_supported;
    if (status) *status = 0;
    return 0;
}

int cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags, int *status) {
    return second_lookup(name, found, version, flags, status);
}
