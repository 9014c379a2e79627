//! Every call of cudart 12 and 13 that takes the address of a kernel or a variable.
//!
//! All but `cudaLaunchCooperativeKernelMultiDevice`, which does not see a unit that was registered
//! late. Like any such call that is missing here, it makes `kernpack link` leave a program unchanged.

use std::ffi::{c_int, c_uint, c_void};

use super::prepare;

type Ptr = *const c_void;

#[repr(C)]
struct Dim3([c_uint; 3]);

/// The start of `cudaKernelNodeParams`.
#[repr(C)]
struct KernelNode {
    kernel: Ptr,
}

/// The start of `cudaGraphNodeParams`.
#[repr(C)]
struct Node {
    kind: c_int,
    reserved: [c_int; 3],
    /// Only in a node of the kind [`KERNEL_NODE`].
    kernel: Ptr,
}

/// `cudaGraphNodeTypeKernel`.
const KERNEL_NODE: c_int = 0;

fn prepare_kernel_node(node: Option<&KernelNode>) {
    if let Some(node) = node {
        prepare(node.kernel);
    }
}

fn prepare_node(node: Option<&Node>) {
    if let Some(node) = node.filter(|node| node.kind == KERNEL_NODE) {
        prepare(node.kernel);
    }
}

/// `NAME | NAME…(ARGUMENTS) => FIRST;` wraps each name, for the cudart versions that `$prefix` says.
macro_rules! wrap {
    ($prefix:literal: $($($name:ident)|+ ($($arguments:tt)*) => $first:expr;)*) => {
        $(wrap!(@each $prefix [$($name)+] ($($arguments)*) $first);)*
    };
    (@each $prefix:literal [$($name:ident)+] $arguments:tt $first:expr) => {
        $(wrap!(@one $prefix $name $arguments $first);)+
    };
    (@one $prefix:literal $name:ident ($($argument:ident: $type:ty),*) $first:expr) => {
        const _: () = {
            unsafe extern "C" {
                #[link_name = concat!("__real_", stringify!($name))]
                fn real($($argument: $type),*) -> c_int;
            }
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            unsafe extern "C" fn wrap($($argument: $type),*) -> c_int {
                // SAFETY: the program's own call, with the arguments that cudart asks for.
                unsafe {
                    $first;
                    real($($argument),*)
                }
            }
        };
    };
}

wrap! { "kernpack_defer_":
    cudaLaunchKernel | cudaLaunchKernel_ptsz | cudaLaunchCooperativeKernel | cudaLaunchCooperativeKernel_ptsz
        (kernel: Ptr, grid: Dim3, block: Dim3, arguments: Ptr, shared: usize, stream: Ptr) => prepare(kernel);
    cudaLaunchKernelExC | cudaLaunchKernelExC_ptsz(config: Ptr, kernel: Ptr, arguments: Ptr) => prepare(kernel);

    __cudaGetKernel | cudaGetKernel | cudaGetFuncBySymbol | cudaFuncGetAttributes | cudaFuncGetName
        (out: Ptr, kernel: Ptr) => prepare(kernel);
    cudaFuncSetCacheConfig | cudaFuncSetSharedMemConfig(kernel: Ptr, config: c_int) => prepare(kernel);
    cudaFuncSetAttribute(kernel: Ptr, attribute: c_int, value: c_int) => prepare(kernel);
    cudaFuncGetParamCount(kernel: Ptr, out: Ptr) => prepare(kernel);
    cudaFuncGetParamInfo(kernel: Ptr, index: usize, offset: Ptr, size: Ptr) => prepare(kernel);

    cudaOccupancyMaxActiveBlocksPerMultiprocessor
        (out: Ptr, kernel: Ptr, block: c_int, shared: usize) => prepare(kernel);
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
        (out: Ptr, kernel: Ptr, block: c_int, shared: usize, flags: c_uint) => prepare(kernel);
    cudaOccupancyAvailableDynamicSMemPerBlock(out: Ptr, kernel: Ptr, blocks: c_int, block: c_int) => prepare(kernel);
    cudaOccupancyMaxPotentialClusterSize | cudaOccupancyMaxActiveClusters
        (out: Ptr, kernel: Ptr, config: Ptr) => prepare(kernel);

    cudaGetSymbolAddress | cudaGetSymbolSize(out: Ptr, symbol: Ptr) => prepare(symbol);
    cudaMemcpyToSymbol | cudaMemcpyToSymbol_ptds
        (symbol: Ptr, from: Ptr, len: usize, offset: usize, kind: c_int) => prepare(symbol);
    cudaMemcpyFromSymbol | cudaMemcpyFromSymbol_ptds
        (to: Ptr, symbol: Ptr, len: usize, offset: usize, kind: c_int) => prepare(symbol);
    cudaMemcpyToSymbolAsync | cudaMemcpyToSymbolAsync_ptsz
        (symbol: Ptr, from: Ptr, len: usize, offset: usize, kind: c_int, stream: Ptr) => prepare(symbol);
    cudaMemcpyFromSymbolAsync | cudaMemcpyFromSymbolAsync_ptsz
        (to: Ptr, symbol: Ptr, len: usize, offset: usize, kind: c_int, stream: Ptr) => prepare(symbol);

    cudaGraphAddKernelNode
        (out: Ptr, graph: Ptr, after: Ptr, count: usize, new: Option<&KernelNode>) => prepare_kernel_node(new);
    cudaGraphKernelNodeSetParams(node: Ptr, new: Option<&KernelNode>) => prepare_kernel_node(new);
    cudaGraphExecKernelNodeSetParams(graph: Ptr, node: Ptr, new: Option<&KernelNode>) => prepare_kernel_node(new);
    cudaGraphNodeSetParams(node: Ptr, new: Option<&Node>) => prepare_node(new);
    cudaGraphExecNodeSetParams(graph: Ptr, node: Ptr, new: Option<&Node>) => prepare_node(new);

    cudaGraphAddMemcpyNodeToSymbol(
        out: Ptr, graph: Ptr, after: Ptr, count: usize, symbol: Ptr, from: Ptr, len: usize, offset: usize, kind: c_int
    ) => prepare(symbol);
    cudaGraphAddMemcpyNodeFromSymbol(
        out: Ptr, graph: Ptr, after: Ptr, count: usize, to: Ptr, symbol: Ptr, len: usize, offset: usize, kind: c_int
    ) => prepare(symbol);
    cudaGraphMemcpyNodeSetParamsToSymbol
        (node: Ptr, symbol: Ptr, from: Ptr, len: usize, offset: usize, kind: c_int) => prepare(symbol);
    cudaGraphMemcpyNodeSetParamsFromSymbol
        (node: Ptr, to: Ptr, symbol: Ptr, len: usize, offset: usize, kind: c_int) => prepare(symbol);
    cudaGraphExecMemcpyNodeSetParamsToSymbol
        (graph: Ptr, node: Ptr, symbol: Ptr, from: Ptr, len: usize, offset: usize, kind: c_int) => prepare(symbol);
    cudaGraphExecMemcpyNodeSetParamsFromSymbol
        (graph: Ptr, node: Ptr, to: Ptr, symbol: Ptr, len: usize, offset: usize, kind: c_int) => prepare(symbol);
}

wrap! { "kernpack_defer12_":
    cudaGraphAddNode_v2
        (out: Ptr, graph: Ptr, after: Ptr, edges: Ptr, count: usize, new: Option<&Node>) => prepare_node(new);
}

#[expect(clashing_extern_declarations, reason = "CUDA 13 added an argument")]
const _: () = {
    wrap! { "kernpack_defer12_":
        cudaGraphAddNode(out: Ptr, graph: Ptr, after: Ptr, count: usize, new: Option<&Node>) => prepare_node(new);
    }
    wrap! { "kernpack_defer13_":
        cudaGraphAddNode
            (out: Ptr, graph: Ptr, after: Ptr, edges: Ptr, count: usize, new: Option<&Node>) => prepare_node(new);
    }
};
