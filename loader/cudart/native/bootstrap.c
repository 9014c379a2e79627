// Loads the runtime that `kernpack link` has put inside a program or library.
//
// The runtime is loaded as a shared library of its own, from a file in memory. So it stays when the
// library that brought it is unloaded, which it must, since a shared cudart goes on calling it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SONAME "libkernpack-" ID ".so"
#define CLOSE_ON_EXEC 1 // MFD_CLOEXEC, which old headers lack

// `kernpack link` defines these three.
#pragma GCC visibility push(hidden)
extern const char kernpack_link_pack[], kernpack_link_runtime[];
extern const uint64_t kernpack_link_runtime_len;
#pragma GCC visibility pop

// Returns a descriptor of a file that holds the runtime, or -1.
static int write_runtime(void) {
    int made = syscall(SYS_memfd_create, SONAME, CLOSE_ON_EXEC);
    if (made < 0) return -1;
    // A program that was started without stdin must not find this file in its place.
    int file = fcntl(made, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(made);
    for (uint64_t done = 0; file >= 0 && done < kernpack_link_runtime_len;) {
        ssize_t written = write(file, kernpack_link_runtime + done, kernpack_link_runtime_len - done);
        if (written < 0) return close(file), -1;
        done += written;
    }
    return file;
}

// Returns the runtime's handle, or NULL and the reason.
static void *load_runtime(const char **why) {
    // A debugger opens the same path, so the path has the process's number in place of `self`, and the
    // file stays open.
    char process[24] = "", path[64];
    int file = readlink("/proc/self", process, sizeof process - 1) < 0 ? -1 : write_runtime();
    if (file < 0) return *why = strerror(errno), NULL;
    snprintf(path, sizeof path, "/proc/%s/fd/%d", process, file);
    void *runtime = dlopen(path, RTLD_NOW);
    if (!runtime) *why = dlerror(), close(file);
    return runtime;
}

// 101 is the first priority that programs may use, so this runs before any fatbin is registered.
__attribute__((constructor(101))) static void attach_runtime(void) {
    const char *why = "it lacks its entry point";
    int old_errno = errno;
    void *runtime = dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD);
    if (!runtime) runtime = load_runtime(&why);
    void (*attach)(const void *) = runtime ? dlsym(runtime, "kernpack_" ID "_attach") : NULL;
    if (attach) {
        attach(kernpack_link_pack); // This reference also keeps `--gc-sections` from dropping the pack.
    } else {
        dprintf(STDERR_FILENO,
                "kernpack: this program's GPU code is packed, and the runtime that unpacks it cannot be loaded: %s\n"
                "note: the runtime is loaded from memory, which needs /proc and memfd_create\n",
                why);
    }
    errno = old_errno;
}
