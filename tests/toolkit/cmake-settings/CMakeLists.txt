# Each setting here is one that checked.cu asserts. tests/toolkit/c builds this.
cmake_minimum_required(VERSION 3.22)
project(settings ${LANGUAGES})
find_package(kernpack REQUIRED)

add_executable(app main.c)
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated/generated.h")
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/generated")
add_custom_command(OUTPUT "${generated}" COMMAND "${CMAKE_COMMAND}" -E touch "${generated}")
kernpack_add_kernels(app kernels INPUTS checked.cu ARCHITECTURES 80 DEPENDS "${generated}")

# All of these come after the call, as they may in any project.
add_compile_definitions(OF_FOLDER)
add_library(dependency INTERFACE)
target_compile_definitions(dependency INTERFACE OF_DEPENDENCY)
target_link_libraries(app PRIVATE dependency)
target_compile_definitions(app PRIVATE TILE=32 "TEXT=\"a b\"" "PAIR=1,2"
  "$<$<COMPILE_LANGUAGE:CUDA>:FOR_CUDA;FOR_CUDA_TOO>" $<$<COMPILE_LANGUAGE:C>:FOR_C>)
target_compile_options(app PRIVATE -Wall -DOF_TARGET_OPTION $<$<COMPILE_LANGUAGE:C>:-DFOR_C>)
target_include_directories(app PRIVATE include "${CMAKE_CURRENT_BINARY_DIR}/generated")
set_target_properties(app PROPERTIES CUDA_STANDARD 20)
set_source_files_properties(checked.cu PROPERTIES
  COMPILE_DEFINITIONS OF_SOURCE
  COMPILE_OPTIONS "$<$<CONFIG:Release>:-DOF_OPTION>;--expt-relaxed-constexpr"
  INCLUDE_DIRECTORIES "${CMAKE_CURRENT_SOURCE_DIR}/for-source")
