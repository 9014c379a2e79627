# Builds the C libraries and the `kernpack` command with cargo, and installs them as a CMake package:
#
#     cmake -S loader/c -B build && cmake --build build && cmake --install build --prefix PREFIX
#
# As part of another project, through FetchContent or add_subdirectory(), it defines the same targets
# and function as that package, and installs nothing.
cmake_minimum_required(VERSION 3.22)

get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}/../.." ABSOLUTE)
file(STRINGS "${root}/Cargo.toml" version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(kernpack VERSION ${version} LANGUAGES C)

find_program(CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
set(CARGO_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/target" CACHE PATH "Where cargo builds")

if(CMAKE_BUILD_TYPE STREQUAL "Debug")
  set(profile dev)
  set(built "${CARGO_TARGET_DIR}/debug")
else()
  set(profile release)
  set(built "${CARGO_TARGET_DIR}/release")
endif()

set(static_name "${CMAKE_STATIC_LIBRARY_PREFIX}kernpack_c${CMAKE_STATIC_LIBRARY_SUFFIX}")
set(shared_name "${CMAKE_SHARED_LIBRARY_PREFIX}kernpack_c${CMAKE_SHARED_LIBRARY_SUFFIX}")
set(command_name "kernpack${CMAKE_EXECUTABLE_SUFFIX}")
set(products)
set(is_subproject OFF)
if(NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT CMAKE_SOURCE_DIR STREQUAL root)
  set(is_subproject ON)
  # Ninja must know where the files that other targets use come from.
  set(products "${built}/${static_name}" "${built}/${shared_name}" "${built}/${command_name}")
  if(WIN32)
    list(APPEND products "${built}/${shared_name}.lib")
  endif()
endif()
add_custom_target(kernpack_cargo ALL
  COMMAND "${CARGO}" build --locked --profile ${profile} --target-dir "${CARGO_TARGET_DIR}"
          --package kernpack-c --package kernpack-cli
  BYPRODUCTS ${products}
  WORKING_DIRECTORY "${root}"
  USES_TERMINAL VERBATIM)

if(is_subproject)
  include(cmake/targets.cmake)
  include(cmake/add-kernels.cmake)
  _kernpack_import_targets("${built}" "${built}" "${CMAKE_CURRENT_SOURCE_DIR}/include" GLOBAL)
  foreach(target kernpack::cli kernpack::static kernpack::shared)
    add_dependencies(${target} kernpack_cargo)
  endforeach()
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(PROGRAMS "${built}/${command_name}" TYPE BIN)
install(FILES include/kernpack.h include/kernpack.hpp TYPE INCLUDE)
install(FILES "${built}/${static_name}" TYPE LIB)
if(WIN32)
  install(PROGRAMS "${built}/${shared_name}" TYPE BIN)
  install(FILES "${built}/${shared_name}.lib" TYPE LIB)
else()
  install(PROGRAMS "${built}/${shared_name}" TYPE LIB)
endif()

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/kernpack")
configure_package_config_file(cmake/kernpack-config.cmake.in kernpack-config.cmake
  INSTALL_DESTINATION "${package}"
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(kernpack-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/add-kernels.cmake cmake/embed.cmake cmake/settings.cmake cmake/targets.cmake
              "${CMAKE_CURRENT_BINARY_DIR}/kernpack-config.cmake"
              "${CMAKE_CURRENT_BINARY_DIR}/kernpack-config-version.cmake"
        DESTINATION "${package}")

# The file names its folders relative to itself, so that an installation can be moved.
set(pkgconfig "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
file(RELATIVE_PATH to_include "${pkgconfig}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
file(RELATIVE_PATH to_bin "${pkgconfig}" "${CMAKE_INSTALL_FULL_BINDIR}")
configure_file(kernpack.pc.in kernpack.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kernpack.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
