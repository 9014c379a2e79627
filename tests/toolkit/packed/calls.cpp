// First use through each call that takes a kernel or a variable. This is compiled twice, the second
// time with a default stream for each thread, for which many calls have another symbol.
#include <cstring>
#include <thread>

#include "ways.h"

namespace {

constexpr auto TO_GPU = cudaMemcpyHostToDevice, FROM_GPU = cudaMemcpyDeviceToHost;

struct Launch {
    Unit unit = fresh_unit();
    int *cell = new_cell();
    void *arguments[1] = {&cell};

    long run() {
        unit.launch(cell, nullptr);
        return finish(cell);
    }
    template <class Params> void describe(Params &params) {
        params.func = const_cast<void *>(unit.kernel);
        params.gridDim = params.blockDim = dim3(1);
        params.kernelParams = arguments;
    }
    cudaKernelNodeParams kernel_node() {
        cudaKernelNodeParams params = {};
        describe(params);
        return params;
    }
};

struct Graph {
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t exec = nullptr;

    Graph() { check(cudaGraphCreate(&graph, 0)); }
    cudaGraphExec_t instance() {
        if (!exec) check(cudaGraphInstantiate(&exec, graph, 0));
        return exec;
    }
    void run() {
        check(cudaGraphLaunch(instance(), nullptr));
        check(cudaDeviceSynchronize());
    }
    void add(Launch &launch) {
        auto params = launch.kernel_node();
        check(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &params));
    }
    void add_write(const Unit &unit, const int *from) {
        check(cudaGraphAddMemcpyNodeToSymbol(&node, graph, nullptr, 0, unit.variable, from, 4, 0, TO_GPU));
    }
    void add_read(int *to, const Unit &unit) {
        check(cudaGraphAddMemcpyNodeFromSymbol(&node, graph, nullptr, 0, to, unit.variable, 4, 0, FROM_GPU));
    }
};

cudaLaunchConfig_t one_thread() {
    cudaLaunchConfig_t config = {};
    config.gridDim = config.blockDim = dim3(1);
    return config;
}

const int twelve = 12;

WAY(chevrons, 37) { return Launch().run(); }

WAY(launch_kernel, 37) {
    Launch launch;
    check(cudaLaunchKernel(launch.unit.kernel, 1, 1, launch.arguments, 0, nullptr));
    return finish(launch.cell);
}

WAY(launch_ex, 37) {
    Launch launch;
    auto config = one_thread();
    check(cudaLaunchKernelExC(&config, launch.unit.kernel, launch.arguments));
    return finish(launch.cell);
}

WAY(launch_cooperative, 37) {
    Launch launch;
    check(cudaLaunchCooperativeKernel(launch.unit.kernel, 1, 1, launch.arguments, 0, nullptr));
    return finish(launch.cell);
}

// A call that sets something, after which the kernel still runs.
#define SETTING(name, call, ...)                          \
    WAY(name, 37) {                                       \
        Unit unit = fresh_unit();                         \
        check(call(unit.kernel, __VA_ARGS__));            \
        return Launch{unit}.run();                        \
    }
SETTING(cache_config, cudaFuncSetCacheConfig, cudaFuncCachePreferL1)
SETTING(set_attribute, cudaFuncSetAttribute, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024)
SETTING(shared_config, cudaFuncSetSharedMemConfig, cudaSharedMemBankSizeFourByte)

// A call that answers a question about a kernel with a number.
#define QUESTION(name, Answer, call, ...)                        \
    WAY(name, ANY) {                                             \
        Answer answer;                                           \
        check(call(&answer, fresh_unit().kernel, __VA_ARGS__));  \
        return answer;                                           \
    }
QUESTION(occupancy, int, cudaOccupancyMaxActiveBlocksPerMultiprocessor, 128, 0)
QUESTION(occupancy_flags, int, cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 128, 0, 0)
QUESTION(occupancy_shared, size_t, cudaOccupancyAvailableDynamicSMemPerBlock, 2, 128)

// GPUs before sm_90 have no clusters, and must say so in the same words.
WAY(cluster_size, ANY) {
    int size = 0;
    auto config = one_thread();
    cudaOccupancyMaxPotentialClusterSize(&size, fresh_unit().kernel, &config);
    return cudaGetLastError() * 1000 + size;
}

WAY(clusters, ANY) {
    int count = 0;
    cudaLaunchAttribute dimensions = {};
    dimensions.id = cudaLaunchAttributeClusterDimension;
    dimensions.val.clusterDim = {1, 1, 1};
    auto config = one_thread();
    config.attrs = &dimensions, config.numAttrs = 1;
    cudaOccupancyMaxActiveClusters(&count, fresh_unit().kernel, &config);
    return cudaGetLastError() * 1000000 + count;
}

WAY(attributes, ANY) {
    cudaFuncAttributes found;
    check(cudaFuncGetAttributes(&found, fresh_unit().kernel));
    return (found.binaryVersion * 1000 + found.ptxVersion) * 1000 + found.numRegs;
}

WAY(function_by_symbol, 1) {
    cudaFunction_t function = nullptr;
    check(cudaGetFuncBySymbol(&function, fresh_unit().kernel));
    return function != nullptr;
}

WAY(to_symbol, 19) {
    Unit unit = fresh_unit();
    check(cudaMemcpyToSymbol(unit.constant, &twelve, 4, 0, TO_GPU));
    return Launch{unit}.run();
}

WAY(to_symbol_async, 42) {
    Unit unit = fresh_unit();
    check(cudaMemcpyToSymbolAsync(unit.variable, &twelve, 4, 0, TO_GPU, nullptr));
    return Launch{unit}.run();
}

WAY(from_symbol, 7) {
    int value = 0;
    check(cudaMemcpyFromSymbol(&value, fresh_unit().variable, 4, 0, FROM_GPU));
    return value;
}

WAY(from_symbol_async, 30) {
    int value = 0;
    check(cudaMemcpyFromSymbolAsync(&value, fresh_unit().constant, 4, 0, FROM_GPU, nullptr));
    check(cudaDeviceSynchronize());
    return value;
}

WAY(symbol_address, 7) {
    void *address;
    int value;
    check(cudaGetSymbolAddress(&address, fresh_unit().variable));
    check(cudaMemcpy(&value, address, 4, FROM_GPU));
    return value;
}

WAY(symbol_size, 4) {
    size_t size;
    check(cudaGetSymbolSize(&size, fresh_unit().constant));
    return size;
}

WAY(graph_kernel, 37) {
    Graph graph;
    Launch launch;
    graph.add(launch);
    graph.run();
    return finish(launch.cell);
}

// A node that is made for one unit and then changed to another, by `change`.
template <class Change> long changed_kernel(Change change) {
    Graph graph;
    Launch first, second;
    graph.add(first);
    check(change(graph, second));
    graph.run();
    return finish(first.cell) * 100 + finish(second.cell);
}

WAY(graph_kernel_set, 37) {
    return changed_kernel([](Graph &graph, Launch &launch) {
        auto params = launch.kernel_node();
        return cudaGraphKernelNodeSetParams(graph.node, &params);
    });
}

WAY(graph_exec_kernel_set, 37) {
    return changed_kernel([](Graph &graph, Launch &launch) {
        auto params = launch.kernel_node();
        return cudaGraphExecKernelNodeSetParams(graph.instance(), graph.node, &params);
    });
}

template <class Change> long changed_write(Change change) {
    Graph graph;
    Unit second = fresh_unit();
    graph.add_write(fresh_unit(), &twelve);
    check(change(graph, second.variable));
    graph.run();
    return Launch{second}.run();
}

WAY(graph_to_symbol, 42) {
    return changed_write([](Graph &graph, const void *symbol) {
        return cudaGraphMemcpyNodeSetParamsToSymbol(graph.node, symbol, &twelve, 4, 0, TO_GPU);
    });
}

WAY(graph_exec_to_symbol, 42) {
    return changed_write([](Graph &graph, const void *symbol) {
        return cudaGraphExecMemcpyNodeSetParamsToSymbol(graph.instance(), graph.node, symbol, &twelve, 4, 0, TO_GPU);
    });
}

template <class Change> long changed_read(Change change) {
    Graph graph;
    int value = 0;
    graph.add_read(&value, fresh_unit());
    check(change(graph, &value, fresh_unit().constant));
    graph.run();
    return value;
}

WAY(graph_from_symbol, 30) {
    return changed_read([](Graph &graph, int *to, const void *symbol) {
        return cudaGraphMemcpyNodeSetParamsFromSymbol(graph.node, to, symbol, 4, 0, FROM_GPU);
    });
}

WAY(graph_exec_from_symbol, 30) {
    return changed_read([](Graph &graph, int *to, const void *symbol) {
        return cudaGraphExecMemcpyNodeSetParamsFromSymbol(graph.instance(), graph.node, to, symbol, 4, 0, FROM_GPU);
    });
}

#if CUDART_VERSION >= 12040
WAY(kernel_name, 1) {
    const char *name;
    check(cudaFuncGetName(&name, fresh_unit().kernel));
    return std::strstr(name, "store") != nullptr;
}

WAY(parameter, 8) {
    size_t offset, size;
    check(cudaFuncGetParamInfo(fresh_unit().kernel, 0, &offset, &size));
    return offset + size;
}

WAY(get_kernel, 1) {
    cudaKernel_t kernel = nullptr;
    check(cudaGetKernel(&kernel, fresh_unit().kernel));
    return kernel != nullptr;
}

struct Node : cudaGraphNodeParams {
    explicit Node(Launch &launch) : cudaGraphNodeParams{cudaGraphNodeTypeKernel} { launch.describe(kernel); }
};

WAY(graph_node, 3737) {
    Graph graph;
    Launch first, second;
    Node one(first), two(second);
#if CUDART_VERSION >= 13000
    check(cudaGraphAddNode(&graph.node, graph.graph, nullptr, nullptr, 0, &one));
    check(cudaGraphAddNode(&graph.node, graph.graph, nullptr, nullptr, 0, &two));
#else
    check(cudaGraphAddNode(&graph.node, graph.graph, nullptr, 0, &one));
    check(cudaGraphAddNode_v2(&graph.node, graph.graph, nullptr, nullptr, 0, &two));
#endif
    graph.run();
    return finish(first.cell) * 100 + finish(second.cell);
}

WAY(graph_node_set, 37) {
    return changed_kernel([](Graph &graph, Launch &launch) {
        Node node(launch);
        return cudaGraphNodeSetParams(graph.node, &node);
    });
}

WAY(graph_exec_node_set, 37) {
    return changed_kernel([](Graph &graph, Launch &launch) {
        Node node(launch);
        return cudaGraphExecNodeSetParams(graph.instance(), graph.node, &node);
    });
}
#endif

WAY(capture, 37) {
    Graph graph;
    Launch launch;
    cudaStream_t stream;
    check(cudaStreamCreate(&stream));
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch.unit.launch(launch.cell, stream);
    check(cudaStreamEndCapture(stream, &graph.graph));
    graph.run();
    return finish(launch.cell);
}

// Sixteen threads race to be the first at four units.
WAY(threads, 16 * 37) {
    Unit units[] = {fresh_unit(), fresh_unit(), fresh_unit(), fresh_unit()};
    std::vector<int *> cells(16);
    for (int *&cell : cells) cell = new_cell();
    std::vector<std::thread> threads;
    for (size_t i = 0; i < cells.size(); i++)
        threads.emplace_back([&, i] {
            void *arguments[] = {&cells[i]};
            if (i % 8 < 4) units[i % 4].launch(cells[i], nullptr);
            else cudaLaunchKernel(units[i % 4].kernel, 1, 1, arguments, 0, nullptr);
        });
    for (auto &thread : threads) thread.join();
    long sum = 0;
    for (int *cell : cells) sum += finish(cell);
    return sum;
}

}  // namespace
