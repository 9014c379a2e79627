cmake_minimum_required(VERSION 3.22)
project(example C CXX)

find_package(kernpack REQUIRED)
find_package(CUDAToolkit REQUIRED)

# One kernel, from C.
add_executable(saxpy main.c)
target_link_libraries(saxpy PRIVATE kernpack::static CUDA::cuda_driver)
kernpack_add_kernels(saxpy kernels INPUTS saxpy.cu)

# Templates, a constant, a source for newer GPUs and a launch from a kernel, from C++.
add_executable(ops ops.cpp)
target_compile_features(ops PRIVATE cxx_std_17)
target_link_libraries(ops PRIVATE kernpack::static CUDA::cuda_driver)
set_source_files_properties(count.cu PROPERTIES KERNPACK_ARCHITECTURES ">=80")
set_source_files_properties(parent.cu child.cu PROPERTIES
  KERNPACK_MODULE nested COMPILE_OPTIONS -rdc=true)
kernpack_add_kernels(ops kernels INPUTS ops.cu count.cu parent.cu child.cu)
