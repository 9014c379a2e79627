# _kernpack_import_targets(BIN LIB INCLUDE [GLOBAL])
#
# Defines kernpack::cli, kernpack::static and kernpack::shared for the files in these folders.
function(_kernpack_import_targets bin lib include)
  # The names are those that cargo gives. CMake's own suffixes are not set until a language is enabled.
  if(WIN32)
    set(command kernpack.exe)
    set(shared kernpack_c.dll)
    set(static kernpack_c.lib)
    if(MINGW)
      set(static libkernpack_c.a)
    endif()
  else()
    set(command kernpack)
    set(shared libkernpack_c.so)
    set(static libkernpack_c.a)
    if(APPLE)
      set(shared libkernpack_c.dylib)
    endif()
  endif()

  add_executable(kernpack::cli IMPORTED ${ARGN})
  add_library(kernpack::static STATIC IMPORTED ${ARGN})
  add_library(kernpack::shared SHARED IMPORTED ${ARGN})
  set_target_properties(kernpack::cli PROPERTIES IMPORTED_LOCATION "${bin}/${command}")
  set_target_properties(kernpack::static kernpack::shared PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${include}")
  set_target_properties(kernpack::static PROPERTIES IMPORTED_LOCATION "${lib}/${static}")
  # The static library holds Rust's standard library, which needs these system libraries.
  if(WIN32)
    target_link_libraries(kernpack::static INTERFACE ntdll userenv ws2_32 dbghelp)
    set_target_properties(kernpack::shared PROPERTIES
      IMPORTED_LOCATION "${bin}/${shared}" IMPORTED_IMPLIB "${lib}/${shared}.lib")
  else()
    target_link_libraries(kernpack::static INTERFACE pthread m ${CMAKE_DL_LIBS})
    # Without these options, a program gets all of Rust's standard library, and a shared library
    # exports its symbols.
    if(APPLE)
      target_link_options(kernpack::static INTERFACE LINKER:-dead_strip)
    else()
      target_link_options(kernpack::static INTERFACE
        LINKER:--gc-sections LINKER:--exclude-libs,${static})
    endif()
    set_target_properties(kernpack::shared PROPERTIES IMPORTED_LOCATION "${lib}/${shared}")
  endif()
endfunction()
