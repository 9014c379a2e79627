// Loads a file's fatbins through the very pointers that its real cudart has got for the driver's calls.
//
// cudart looks up all of the driver's functions, and then refuses to go on with any driver but NVIDIA's.
// So this takes the last step for it. The pointers are found among cudart's variables, by their
// distance from one that kernpack leaves alone. An unpacked file prints those distances, for SLOTS.
//
// It is linked with `--wrap=__cudaRegisterFatBinary`, to learn the wrappers.
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

void *wrappers[256];
int wrapper_count;

// Every word among cudart's variables that points at this function of the driver.
std::vector<void **> pointers_to(const char *function) {
    struct Search {
        void *wanted;
        std::vector<void **> found;
    } search = {dlsym(dlopen("libcuda.so.1", RTLD_NOW), function), {}};
    dl_iterate_phdr([](dl_phdr_info *file, size_t, void *data) {
        auto &search = *static_cast<Search *>(data);
        auto start = [&](int i) { return file->dlpi_addr + file->dlpi_phdr[i].p_vaddr; };
        bool is_cudart = false;
        for (int i = 0; i < file->dlpi_phnum; i++)
            is_cudart |= file->dlpi_phdr[i].p_type == PT_LOAD && uintptr_t(cudaFree) - start(i) < file->dlpi_phdr[i].p_memsz;
        for (int i = 0; is_cudart && i < file->dlpi_phnum; i++) {
            if (file->dlpi_phdr[i].p_type != PT_LOAD || !(file->dlpi_phdr[i].p_flags & PF_W)) continue;
            for (auto word = (start(i) + 7) & -8; word + 8 <= start(i) + file->dlpi_phdr[i].p_memsz; word += 8)
                if (*(void **)word == search.wanted) search.found.push_back((void **)word);
        }
        return int(is_cudart);
    }, &search);
    return search.found;
}

// cudart has two pointers to each function: for the default stream of the process, and of each thread.
void *loaders[2], *unloaders[2];

} // namespace

extern "C" {

void **__real___cudaRegisterFatBinary(void *wrapper);
void **__wrap___cudaRegisterFatBinary(void *wrapper) {
    return __real___cudaRegisterFatBinary(wrappers[wrapper_count++] = wrapper);
}

// Has cudart meet the driver, and returns the number of fatbins.
int probe_start() {
    cudaFree(nullptr);
    void **anchor = pointers_to("cuLibraryLoadFromFile").at(0);
    if (char *slots = std::getenv("SLOTS")) {
        for (void **copy : {&loaders[0], &loaders[1], &unloaders[0], &unloaders[1]}) *copy = anchor[std::strtol(slots, &slots, 10)];
    } else {
        for (auto function : {"cuLibraryLoadData", "cuLibraryUnload"})
            for (void **pointer : pointers_to(function)) std::printf("%td ", pointer - anchor);
        std::exit(0);
    }
    return wrapper_count;
}

int probe_load(int fatbin, void **library) {
    using Load = int(void **, void *, void *, void *, unsigned, void *, void *, unsigned);
    return ((Load *)loaders[fatbin % 2])(library, wrappers[fatbin], nullptr, nullptr, 0, nullptr, nullptr, 0);
}

int probe_unload(int fatbin, void *library) { return ((int (*)(void *))unloaders[fatbin % 2])(library); }

// Loads and then unloads every fatbin, and returns the first error.
int probe_all() {
    std::vector<void *> libraries(probe_start());
    for (size_t i = 0; i < libraries.size(); i++)
        if (int error = probe_load(i, &libraries[i])) return error;
    for (size_t i = 0; i < libraries.size(); i++) probe_unload(i, libraries[i]);
    return 0;
}

// What `RTLD_NEXT` finds depends on which file asks.
void *probe_next(const char *name) {
    void *volatile found = dlsym(RTLD_NEXT, name);
    return found;
}

int probe_exception() try {
    return std::vector<int>().at(1);
} catch (const std::exception &) {
    return 42;
}

int main() { return probe_exception() == 42 ? probe_all() : 1; }
}

// This object is linked last, so the fatbins are registered by now.
static const int from_constructor = std::getenv("PROBE_IN_CONSTRUCTOR") ? probe_all() : 0;
