# Builds the C libraries and the `kernpack` command with cargo, and installs them as a CMake package:
#
#     cmake -S loader/c -B build && cmake --build build && cmake --install build --prefix PREFIX
cmake_minimum_required(VERSION 3.22)

get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}/../.." ABSOLUTE)
file(STRINGS "${root}/Cargo.toml" version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(kernpack VERSION ${version} LANGUAGES C)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
find_program(CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
set(CARGO_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/target" CACHE PATH "Where cargo builds")

if(CMAKE_BUILD_TYPE STREQUAL "Debug")
  set(profile dev)
  set(built "${CARGO_TARGET_DIR}/debug")
else()
  set(profile release)
  set(built "${CARGO_TARGET_DIR}/release")
endif()

add_custom_target(cargo ALL
  COMMAND "${CARGO}" build --locked --profile ${profile} --target-dir "${CARGO_TARGET_DIR}"
          --package kernpack-c --package kernpack-cli
  WORKING_DIRECTORY "${root}"
  USES_TERMINAL VERBATIM)

set(static_name "${CMAKE_STATIC_LIBRARY_PREFIX}kernpack_c${CMAKE_STATIC_LIBRARY_SUFFIX}")
set(shared_name "${CMAKE_SHARED_LIBRARY_PREFIX}kernpack_c${CMAKE_SHARED_LIBRARY_SUFFIX}")
set(command_name "kernpack${CMAKE_EXECUTABLE_SUFFIX}")
install(PROGRAMS "${built}/${command_name}" TYPE BIN)
install(FILES include/kernpack.h TYPE INCLUDE)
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
install(FILES cmake/add-kernels.cmake cmake/embed.cmake
              "${CMAKE_CURRENT_BINARY_DIR}/kernpack-config.cmake"
              "${CMAKE_CURRENT_BINARY_DIR}/kernpack-config-version.cmake"
        DESTINATION "${package}")
