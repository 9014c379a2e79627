// Calls every function of the C API. Usage: api PACK DIGEST PTX_SIZE, on a fake 8.6 and 9.0 GPU.
#include <dlfcn.h>
#include <kernpack.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                      \
    do {                                                                                      \
        if (!(condition)) {                                                                   \
            fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition, kernpack_last_error()); \
            exit(1);                                                                          \
        }                                                                                     \
    } while (0)
#define OK(call) CHECK((call) == KERNPACK_OK)
#define FAILS(call, status, words) CHECK((call) == status && strstr(kernpack_last_error(), words))
#define SAME(text, expected) CHECK(strcmp(text, expected) == 0)

static void opening(const char *path, const char *digest) {
    kernpack_pack *pack;
    OK(kernpack_pack_open_pinned(path, digest, &pack));
    SAME(kernpack_pack_module_name(pack, 0), "hopper");
    SAME(kernpack_pack_module_name(pack, 1), "poly");
    SAME(kernpack_pack_module_name(pack, 2), "saxpy");
    SAME(kernpack_pack_module_name(pack, 3), "tiles");
    CHECK(!kernpack_pack_module_name(pack, 4));
    kernpack_pack_free(pack);

    char other[65] = {0};
    memset(other, '0', 64);
    FAILS(kernpack_pack_open_pinned(path, other, &pack), KERNPACK_WRONG_DIGEST, digest);
    CHECK(!pack);
    FAILS(kernpack_pack_open("missing.kpk", &pack), KERNPACK_IO_ERROR, "missing.kpk");
    FAILS(kernpack_pack_from_bytes(other, 64, &pack), KERNPACK_DAMAGED, "pack");
}

static void selecting(const kernpack_pack *pack, size_t ptx_size) {
    kernpack_image *image;
    const void *data;
    size_t size;
    OK(kernpack_pack_select(pack, "saxpy", "RTX 5090", NULL, &image));
    SAME(kernpack_image_kind(image), "ptx");
    SAME(kernpack_image_target(image), "sm_75");
    CHECK(!kernpack_image_metadata(image, "block"));
    OK(kernpack_image_bytes(image, &data, &size));
    CHECK(size == ptx_size && strlen((const char *)data) == size);
    kernpack_image_free(image);

    FAILS(kernpack_pack_select(pack, "hopper", "A100", "550", &image), KERNPACK_NO_IMAGE, "sm_90a");
    FAILS(kernpack_pack_select(pack, "saxpy", "A1000000", NULL, &image), KERNPACK_INVALID_ARGUMENT,
          "A1000000");
}

static void naming(const kernpack_pack *pack) {
    kernpack_module *tiles, *poly;
    struct CUfunc_st *kernel, *same;
    OK(kernpack_pack_load(pack, "tiles", 1, &tiles));
    OK(kernpack_module_kernel(tiles, "matmul<float, 16, 4>", &kernel));
    OK(kernpack_module_kernel(tiles, "_Z6matmulIfLi16ELi4EEviPKT_S2_PS0_", &same));
    CHECK(kernel == same);
    FAILS(kernpack_module_kernel(tiles, "stencil", &kernel), KERNPACK_NOT_FOUND, "stencil<int, 2>");
    OK(kernpack_module_kernel(tiles, kernpack_module_kernel_name(tiles, 15), &kernel));
    CHECK(!kernpack_module_kernel_name(tiles, 16) && !kernpack_module_variable_name(tiles, 0));
    kernpack_module_free(tiles);

    unsigned long long address;
    size_t size;
    OK(kernpack_pack_load(pack, "poly", 1, &poly));
    SAME(kernpack_module_variable_name(poly, 0), "coefficients");
    OK(kernpack_module_variable(poly, "coefficients", &address, NULL));
    OK(kernpack_module_variable(poly, "coefficients", &address, &size));
    CHECK(address && size == 16);
    FAILS(kernpack_module_variable(poly, "poly", &address, &size), KERNPACK_NOT_FOUND, "coefficients");
    CHECK(!address && !size);
    FAILS(kernpack_module_variable(poly, "poly", NULL, NULL), KERNPACK_INVALID_ARGUMENT, "`address`");
    kernpack_module_free(poly);
}

static void choosing_jit(const kernpack_pack *pack) {
    kernpack_module *module;
    kernpack_image *image;
    OK(kernpack_pack_load_with_jit(pack, "saxpy", 1, KERNPACK_JIT_FORCE, &module));
    SAME(kernpack_image_kind(kernpack_module_image(module)), "ptx");
    kernpack_module_free(module);
    FAILS(kernpack_pack_load_with_jit(pack, "saxpy", 0, KERNPACK_JIT_DISABLE, &module),
          KERNPACK_NO_IMAGE, "JIT");
    FAILS(kernpack_pack_load_with_jit(pack, "saxpy", 0, 9, &module), KERNPACK_INVALID_ARGUMENT, "9");
    OK(kernpack_pack_select_with_jit(pack, "saxpy", "H100", NULL, KERNPACK_JIT_FORCE, &image));
    SAME(kernpack_image_kind(image), "ptx");
    kernpack_image_free(image);
}

static void loading(kernpack_pack *pack) {
    kernpack_module *module, *again;
    struct CUfunc_st *kernel;
    FAILS(kernpack_pack_load(pack, "hopper", 0, &module), KERNPACK_NO_IMAGE, "sm_86");
    FAILS(kernpack_pack_load(pack, "axpy", 0, &module), KERNPACK_NOT_FOUND, "`saxpy`");
    FAILS(kernpack_pack_load(pack, "saxpy", 2, &module), KERNPACK_NO_GPU, "2");
    FAILS(kernpack_pack_load(pack, "saxpy", -2, &module), KERNPACK_INVALID_ARGUMENT, "-2");
    FAILS(kernpack_pack_load(pack, "saxpy", KERNPACK_CURRENT_CONTEXT, &module),
          KERNPACK_INVALID_ARGUMENT, "no current");

    OK(kernpack_pack_load(pack, "saxpy", 1, &module));
    int (*set_current)(struct CUctx_st *);
    *(void **)&set_current = dlsym(dlopen(getenv("KERNPACK_LIBCUDA"), RTLD_NOW), "cuCtxSetCurrent");
    CHECK(set_current(kernpack_module_context(module)) == 0);
    OK(kernpack_pack_load(pack, "saxpy", KERNPACK_CURRENT_CONTEXT, &again));
    CHECK(kernpack_module_context(again) == kernpack_module_context(module));
    CHECK(kernpack_module_handle(again) != kernpack_module_handle(module));
    kernpack_module_free(again);

    kernpack_pack_free(pack);
    SAME(kernpack_module_origin(module), "sm_90 cubin");
    SAME(kernpack_image_metadata(kernpack_module_image(module), "block"), "256");
    OK(kernpack_module_kernel(module, "saxpy", &kernel));
    CHECK(kernel);
    FAILS(kernpack_module_kernel(module, "daxpy", &kernel), KERNPACK_NOT_FOUND, "daxpy");
    CHECK(!kernel);

    // The context, and so the caller's memory, outlives the last module.
    int (*synchronize)(void);
    *(void **)&synchronize = dlsym(dlopen(getenv("KERNPACK_LIBCUDA"), RTLD_NOW), "cuCtxSynchronize");
    kernpack_module_free(module);
    CHECK(synchronize() == 0);
}

static void misusing(const kernpack_pack *pack) {
    kernpack_pack *other;
    kernpack_module *module;
    struct CUfunc_st *kernel;
    const void *data;
    size_t size;
    const kernpack_status invalid = KERNPACK_INVALID_ARGUMENT;
    FAILS(kernpack_pack_open(NULL, &other), invalid, "`path`");
    FAILS(kernpack_pack_open("a.kpk", NULL), invalid, "`out`");
    FAILS(kernpack_pack_from_bytes(NULL, 0, &other), invalid, "`data`");
    FAILS(kernpack_pack_load(NULL, "saxpy", 0, &module), invalid, "`pack`");
    FAILS(kernpack_pack_load(pack, "\xff", 0, &module), invalid, "UTF-8");
    FAILS(kernpack_module_kernel(NULL, "saxpy", &kernel), invalid, "`module`");
    FAILS(kernpack_image_bytes(NULL, &data, &size), invalid, "`image`");
    CHECK(!kernpack_pack_module_name(NULL, 0) && !kernpack_module_origin(NULL));
    CHECK(!kernpack_image_metadata(kernpack_module_image(NULL), NULL));
    kernpack_pack_free(NULL);
    kernpack_module_free(NULL);
    kernpack_image_free(NULL);
}

int main(int argc, char **argv) {
    kernpack_pack *pack;
    CHECK(argc == 4);
    SAME(kernpack_last_error(), "");
    SAME(kernpack_version(), VERSION);
    if (getenv("CUDA_VISIBLE_DEVICES")) {
        kernpack_module *module;
        OK(kernpack_pack_open(argv[1], &pack));
        FAILS(kernpack_pack_load(pack, "saxpy", 0, &module), KERNPACK_NO_GPU, "no GPU");
        CHECK(kernpack_last_driver_code() == 100);
        FAILS(kernpack_pack_open("missing.kpk", &pack), KERNPACK_IO_ERROR, "missing.kpk");
        CHECK(kernpack_last_driver_code() == 0);
        return 0;
    }
    opening(argv[1], argv[2]);
    OK(kernpack_pack_open(argv[1], &pack));
    selecting(pack, strtoul(argv[3], NULL, 10));
    misusing(pack);
    naming(pack);
    choosing_jit(pack);
    loading(pack);
    return 0;
}
