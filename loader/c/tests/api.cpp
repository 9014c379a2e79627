// Uses every type of kernpack.hpp. Usage: api PACK, with the module `poly`, on the fake driver.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <kernpack.hpp>

#define CHECK(condition) \
    if (!(condition)) return std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

using Names = std::vector<std::string>;

template <class... Arguments>
int call(const char *name, Arguments... arguments) {
    void *function = dlsym(dlopen(std::getenv("KERNPACK_LIBCUDA"), RTLD_NOW), name);
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

int main(int, char **argv) {
    std::optional<kernpack::Module> module = kernpack::Pack::open(argv[1]).load("poly", 0);
    CHECK(module->origin() == "sm_90 cubin");
    CHECK(module->kernels() == Names{"poly"} && module->variables() == Names{"coefficients"});
    CHECK(module->image().target() == "sm_90" && module->image().metadata("block") == "256");
    CHECK(!module->image().metadata("grid"));
    CHECK(call("cuCtxSetCurrent", module->context()) == 0);

    // A kernel and a variable each keep the module loaded.
    std::optional<kernpack::Kernel> kernel = module->kernel("poly");
    std::optional<kernpack::Variable> variable = module->variable("coefficients");
    CHECK(kernel->get() && variable->size() == 16);
    float values[4];
    auto read = [&values, address = variable->address()] {
        return call("cuMemcpyDtoH_v2", values, address, sizeof values);
    };
    module.reset();
    variable.reset();
    CHECK(read() == 0 && values[3] == 4);
    kernel.reset();
    CHECK(read() != 0);

    auto pack = kernpack::Pack::open(argv[1]);
    CHECK(pack.modules() == Names{"poly"});
    CHECK(pack.load("poly", kernpack::current_context, kernpack::Jit::Force).image().kind() == "ptx");
    CHECK(pack.select("poly", "A100").bytes().substr(1, 3) == "ELF");
    CHECK(pack.select("poly", "A100", "550").kind() == "ptx");
    try {
        pack.load("poly", 7);
    } catch (const kernpack::Error &error) {
        CHECK(error.is_no_gpu() && error.status() == KERNPACK_NO_GPU);
        CHECK(std::string(error.what()).find("no GPU 7") != std::string::npos);
        return 0;
    }
    return 1;
}
