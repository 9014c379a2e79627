// kernpack: loads the best GPU code in a pack for the GPU at hand.
//
// - A call that can fail returns a status, and `kernpack_last_error` then has the message.
//   Its `out` handle is NULL after a failure.
// - Strings are UTF-8 and end in a NUL. A string that a handle returns lives as long as the handle.
// - Handles can be used from many threads at once, and freed in any order. A handle must not be
//   used once it is freed.
// - Every pointer must be valid or NULL. NULL is never dereferenced: the call returns
//   KERNPACK_INVALID_ARGUMENT or NULL.

#ifndef KERNPACK_H
#define KERNPACK_H

// Generated from src/ by `KERNPACK_BLESS=1 cargo test -p kernpack-c`.

#include <stddef.h>

// What CUcontext, CUmodule and CUfunction point to, so that this header needs no cuda.h.
struct CUctx_st;
struct CUmod_st;
struct CUfunc_st;

// A load follows CUDA_FORCE_PTX_JIT and CUDA_DISABLE_PTX_JIT. For a named GPU, this allows JIT.
#define KERNPACK_JIT_DEFAULT 0

// The driver compiles PTX where no cubin fits.
#define KERNPACK_JIT_ALLOW 1

// Cubins are ignored. This tests the PTX that future GPUs will get.
#define KERNPACK_JIT_FORCE 2

// PTX is ignored, so that a load never waits for the compiler.
#define KERNPACK_JIT_DISABLE 3

// Pass this in place of a GPU's number to use the calling thread's current context.
#define KERNPACK_CURRENT_CONTEXT -1

// The outcome of a call. Later releases may add codes.
typedef enum {
  // Success.
  KERNPACK_OK = 0,
  // No NVIDIA driver library was found.
  KERNPACK_NO_DRIVER = 1,
  // The library that was found is the toolkit's stub, which is only for linking.
  KERNPACK_STUB_DRIVER = 2,
  // The driver cannot start, sees no GPU, or does not see the one asked for.
  KERNPACK_NO_GPU = 3,
  // Only PTX fits, and the driver's JIT compiler library is missing.
  KERNPACK_NO_JIT_LIBRARY = 4,
  // No image of the module fits, or the driver refused every image that fits.
  KERNPACK_NO_IMAGE = 5,
  // The pack is cut off or changed, or is not a pack.
  KERNPACK_DAMAGED = 6,
  // The pack needs a newer release of this library, or is past a limit.
  KERNPACK_UNSUPPORTED = 7,
  // The pack's digest is not the pinned one.
  KERNPACK_WRONG_DIGEST = 8,
  // No module, kernel or variable has that name, or several have it.
  KERNPACK_NOT_FOUND = 9,
  // An argument is NULL or makes no sense.
  KERNPACK_INVALID_ARGUMENT = 10,
  // The pack's file could not be read.
  KERNPACK_IO_ERROR = 11,
  // The driver failed for another reason, such as lack of memory.
  KERNPACK_DRIVER_ERROR = 12,
  // A bug in this library.
  KERNPACK_INTERNAL_ERROR = 13,
} kernpack_status;

// One compiled form of a module, for one target.
typedef struct kernpack_image kernpack_image;

// A module that is loaded on one GPU.
typedef struct kernpack_module kernpack_module;

// An open pack.
typedef struct kernpack_pack kernpack_pack;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The message of this thread's last failed call, never NULL. It stays valid until another call
// fails on this thread.
//
// It may span several lines, which say what was found, what was needed, and what to do.
const char *kernpack_last_error(void);

// The CUresult behind this thread's last failed call, or 0 if the driver gave none.
unsigned int kernpack_last_driver_code(void);

// The release of this library, such as "0.1.0".
const char *kernpack_version(void);

// Opens a pack's file, and keeps it open until the pack and every module and image from it are freed.
//
// If the file is cut or overwritten in place meanwhile, an image that it no longer holds gives
// KERNPACK_DAMAGED. Renaming another file over it does not disturb the pack.
kernpack_status kernpack_pack_open(const char *path,
                                   kernpack_pack **out);

// Reads a pack's file, and opens it only if its `sha256sum` is `digest`.
kernpack_status kernpack_pack_open_pinned(const char *path,
                                          const char *digest,
                                          kernpack_pack **out);

// Opens a pack of `size` bytes in memory, without copying it. The bytes need no alignment, and
// must stay as they are until the pack and every module and image from it are freed.
kernpack_status kernpack_pack_from_bytes(const void *data, size_t size, kernpack_pack **out);

// The name of the module at `index` in sorted order, or NULL past the last module.
const char *kernpack_pack_module_name(const kernpack_pack *pack, size_t index);

// Closes a pack, and waits for any thread that it started. Its modules and images stay usable.
void kernpack_pack_free(kernpack_pack *pack);

// Loads a module: the best cubin, else PTX compiled by the driver. Where the driver refuses an
// image, the next is tried.
//
// `device` is a GPU's number or KERNPACK_CURRENT_CONTEXT. A number stands for that GPU's primary
// context, which the CUDA runtime also uses, and which then stays alive until the process ends.
// A context from `cuCtxCreate` must not be destroyed before its modules are freed.
//
// Each load makes a new copy of the module's variables. The thread's current context is left as it
// was.
kernpack_status kernpack_pack_load(const kernpack_pack *pack,
                                   const char *module_name,
                                   int device,
                                   kernpack_module **out);

// As `kernpack_pack_load`, with one of the KERNPACK_JIT_ policies.
kernpack_status kernpack_pack_load_with_jit(const kernpack_pack *pack,
                                            const char *module_name,
                                            int device,
                                            int jit,
                                            kernpack_module **out);

// Finds a kernel by its name in the source, such as "ops::scale<float, 0>", or by its symbol.
// Namespaces and template arguments may be left out, as long as only one kernel fits.
//
// Pass the CUfunction to `cuLaunchKernel` in the module's context. It is valid until the module is
// freed.
kernpack_status kernpack_module_kernel(const kernpack_module *module,
                                       const char *name,
                                       struct CUfunc_st **out);

// Finds a `__device__` or `__constant__` variable, which is named as a kernel is.
//
// `address` gets its CUdeviceptr, which is valid until the module is freed. `size` gets its size in
// bytes, and may be NULL.
kernpack_status kernpack_module_variable(const kernpack_module *module,
                                         const char *name,
                                         unsigned long long *address,
                                         size_t *size);

// The name of the kernel at `index`, or NULL past the last kernel.
const char *kernpack_module_kernel_name(const kernpack_module *module, size_t index);

// The name of the variable at `index`, or NULL past the last variable.
const char *kernpack_module_variable_name(const kernpack_module *module, size_t index);

// The module's CUcontext, to make current before launching.
struct CUctx_st *kernpack_module_context(const kernpack_module *module);

// The CUmodule. Do not unload it.
struct CUmod_st *kernpack_module_handle(const kernpack_module *module);

// Describes the loaded image for a log: "sm_90 cubin", or "compute_80 PTX, compiled in 1.7 s".
// Each image that the driver refused follows on a line of its own.
const char *kernpack_module_origin(const kernpack_module *module);

// The image that was loaded, with its metadata. It belongs to the module: do not free it.
const kernpack_image *kernpack_module_image(const kernpack_module *module);

// Unloads a module, and with it its kernels and variables.
void kernpack_module_free(kernpack_module *module);

// Picks a module's best image for a named GPU, without loading it. This needs no driver.
//
// `gpu` is a name such as "8.6", "A100", or HIP's `gcnArchName`. `driver` is a version such as
// "12.4" or "550", or NULL for the newest driver.
kernpack_status kernpack_pack_select(const kernpack_pack *pack,
                                     const char *module_name,
                                     const char *gpu,
                                     const char *driver,
                                     kernpack_image **out);

// As `kernpack_pack_select`, with one of the KERNPACK_JIT_ policies.
kernpack_status kernpack_pack_select_with_jit(const kernpack_pack *pack,
                                              const char *module_name,
                                              const char *gpu,
                                              const char *driver,
                                              int jit,
                                              kernpack_image **out);

// The form of the code: "cubin", "ptx", "hsaco", "spirv" and so on.
const char *kernpack_image_kind(const kernpack_image *image);

// What the image was compiled for, such as "sm_90a" or "gfx942".
const char *kernpack_image_target(const kernpack_image *image);

// The value that was packed under `key`, or NULL if there is none.
const char *kernpack_image_metadata(const kernpack_image *image, const char *key);

// Decodes the image, exactly as it was packed. The bytes live as long as the image, and are
// followed by a NUL that `size` does not count.
kernpack_status kernpack_image_bytes(const kernpack_image *image, const void **data, size_t *size);

// Frees an image from `kernpack_pack_select`.
void kernpack_image_free(kernpack_image *image);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KERNPACK_H */
