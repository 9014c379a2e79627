// Owning types for kernpack.h, in C++17. A call that fails throws kernpack::Error.
//
//     auto pack = kernpack::Pack::from_bytes(kernels_data, kernels_size);
//     kernpack::Kernel scale = pack.load("ops", 0).kernel("ops::scale<float, 0>");
//     cuLaunchKernel(scale.get(), ...);
//
// Copies share what they own, and kernels and variables keep their module loaded. kernpack.h
// documents each call.
#ifndef KERNPACK_HPP
#define KERNPACK_HPP

#include <cstddef>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernpack.h"

namespace kernpack {

// Why a call failed. `what()` says what was found, what was needed, and what to do.
class Error : public std::runtime_error {
  public:
    // Takes the message of this thread's last failed call.
    explicit Error(kernpack_status status)
        : std::runtime_error(kernpack_last_error()),
          status_(status),
          driver_code_(kernpack_last_driver_code()) {}

    kernpack_status status() const noexcept { return status_; }
    // The CUresult, or 0 if the driver gave none.
    unsigned driver_code() const noexcept { return driver_code_; }
    // Whether this machine has no GPU to use, so that a program may fall back to the CPU.
    bool is_no_gpu() const noexcept {
        return status_ == KERNPACK_NO_DRIVER || status_ == KERNPACK_STUB_DRIVER ||
               status_ == KERNPACK_NO_GPU;
    }

  private:
    kernpack_status status_;
    unsigned driver_code_;
};

enum class Jit {
    Default = KERNPACK_JIT_DEFAULT,
    Allow = KERNPACK_JIT_ALLOW,
    Force = KERNPACK_JIT_FORCE,
    Disable = KERNPACK_JIT_DISABLE,
};

// Stands for the calling thread's context, in place of a GPU's number.
inline constexpr int current_context = KERNPACK_CURRENT_CONTEXT;

namespace detail {

inline void check(kernpack_status status) {
    if (status != KERNPACK_OK) throw Error(status);
}

template <class Handle>
std::vector<std::string> names(const char *(*name_at)(const Handle *, size_t), const Handle *handle) {
    std::vector<std::string> all;
    while (const char *name = name_at(handle, all.size())) all.emplace_back(name);
    return all;
}

}  // namespace detail

// One compiled form of a module, for one target. Its strings and bytes live as long as it does.
class Image {
  public:
    std::string_view kind() const { return kernpack_image_kind(get()); }
    std::string_view target() const { return kernpack_image_target(get()); }

    std::optional<std::string_view> metadata(const std::string &key) const {
        if (const char *value = kernpack_image_metadata(get(), key.c_str())) return value;
        return std::nullopt;
    }

    // Decodes the image. A NUL follows the bytes.
    std::string_view bytes() const {
        const void *data;
        size_t size;
        detail::check(kernpack_image_bytes(get(), &data, &size));
        return {static_cast<const char *>(data), size};
    }

    const kernpack_image *get() const noexcept { return image_.get(); }

  private:
    friend class Module;
    friend class Pack;
    explicit Image(std::shared_ptr<const kernpack_image> image) : image_(std::move(image)) {}
    std::shared_ptr<const kernpack_image> image_;
};

class Kernel {
  public:
    // The CUfunction, valid while this object or its module lives.
    CUfunc_st *get() const noexcept { return function_.get(); }

  private:
    friend class Module;
    explicit Kernel(std::shared_ptr<CUfunc_st> function) : function_(std::move(function)) {}
    std::shared_ptr<CUfunc_st> function_;
};

// A `__device__` or `__constant__` variable.
class Variable {
  public:
    // The CUdeviceptr, valid while this object or its module lives.
    unsigned long long address() const noexcept { return address_; }
    size_t size() const noexcept { return size_; }

  private:
    friend class Module;
    explicit Variable(std::shared_ptr<kernpack_module> module) : module_(std::move(module)) {}
    std::shared_ptr<kernpack_module> module_;
    unsigned long long address_ = 0;
    size_t size_ = 0;
};

// A module that is loaded on one GPU.
class Module {
  public:
    Kernel kernel(const std::string &name) const {
        CUfunc_st *function;
        detail::check(kernpack_module_kernel(get(), name.c_str(), &function));
        return Kernel({module_, function});
    }

    Variable variable(const std::string &name) const {
        Variable found(module_);
        detail::check(kernpack_module_variable(get(), name.c_str(), &found.address_, &found.size_));
        return found;
    }

    std::vector<std::string> kernels() const {
        return detail::names(kernpack_module_kernel_name, get());
    }
    std::vector<std::string> variables() const {
        return detail::names(kernpack_module_variable_name, get());
    }

    Image image() const { return Image({module_, kernpack_module_image(get())}); }
    std::string origin() const { return kernpack_module_origin(get()); }
    // The CUcontext and the CUmodule.
    CUctx_st *context() const noexcept { return kernpack_module_context(get()); }
    CUmod_st *handle() const noexcept { return kernpack_module_handle(get()); }
    const kernpack_module *get() const noexcept { return module_.get(); }

  private:
    friend class Pack;
    explicit Module(kernpack_module *module) : module_(module, kernpack_module_free) {}
    std::shared_ptr<kernpack_module> module_;
};

class Pack {
  public:
    static Pack open(const std::string &path) {
        kernpack_pack *pack;
        detail::check(kernpack_pack_open(path.c_str(), &pack));
        return Pack(pack);
    }

    static Pack open_pinned(const std::string &path, const std::string &digest) {
        kernpack_pack *pack;
        detail::check(kernpack_pack_open_pinned(path.c_str(), digest.c_str(), &pack));
        return Pack(pack);
    }

    // The bytes are not copied, and must outlive the pack and everything from it.
    static Pack from_bytes(const void *data, size_t size) {
        kernpack_pack *pack;
        detail::check(kernpack_pack_from_bytes(data, size, &pack));
        return Pack(pack);
    }

    // `device` is a GPU's number, or `current_context`.
    Module load(const std::string &name, int device, Jit jit = Jit::Default) const {
        kernpack_module *module;
        detail::check(
            kernpack_pack_load_with_jit(get(), name.c_str(), device, static_cast<int>(jit), &module));
        return Module(module);
    }

    // An empty `driver` stands for the newest.
    Image select(const std::string &name, const std::string &gpu, const std::string &driver = {},
                 Jit jit = Jit::Default) const {
        kernpack_image *image;
        detail::check(kernpack_pack_select_with_jit(get(), name.c_str(), gpu.c_str(),
                                                    driver.empty() ? nullptr : driver.c_str(),
                                                    static_cast<int>(jit), &image));
        return Image({image, kernpack_image_free});
    }

    std::vector<std::string> modules() const {
        return detail::names(kernpack_pack_module_name, get());
    }
    const kernpack_pack *get() const noexcept { return pack_.get(); }

  private:
    explicit Pack(kernpack_pack *pack) : pack_(pack, kernpack_pack_free) {}
    std::shared_ptr<kernpack_pack> pack_;
};

}  // namespace kernpack

#endif  // KERNPACK_HPP
