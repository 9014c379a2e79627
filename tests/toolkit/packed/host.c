// host LIBRARY...: loads all the libraries at once, runs each one's ways, unloads them, and repeats.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int failed = 0;
    for (int round = 0; round < 2; round++) {
        void *libraries[argc];
        for (int i = 1; i < argc; i++) {
            libraries[i] = dlopen(argv[i], RTLD_NOW);
            if (!libraries[i]) return fprintf(stderr, "%s\n", dlerror()), 2;
        }
        for (int i = 1; i < argc; i++) failed |= ((int (*)(int, char **))dlsym(libraries[i], "run_ways"))(0, NULL);
        for (int i = 1; i < argc; i++) dlclose(libraries[i]);
        for (int i = 1; i < argc; i++)
            if (dlopen(argv[i], RTLD_NOW | RTLD_NOLOAD)) return fprintf(stderr, "%s stays loaded\n", argv[i]), 2;
    }
    return failed;
}
