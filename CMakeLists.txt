# The C and C++ API, for CMake's FetchContent and add_subdirectory(). See docs/c.md.
cmake_minimum_required(VERSION 3.22)
project(kernpack LANGUAGES NONE)
add_subdirectory(loader/c)
