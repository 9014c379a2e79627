cmake_minimum_required(VERSION 3.22)
project(saxpy C)

find_package(kernpack REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_executable(saxpy main.c)
target_link_libraries(saxpy PRIVATE kernpack::static CUDA::cuda_driver)
kernpack_add_kernels(saxpy kernels INPUTS saxpy.cu)
