# Passing the settings of a target and of its sources on to `kernpack pack`.
#
# The settings are a list in which a word such as `@2:define` says what the items after it are, and
# which input they are for. packer/cli/src/cmake.rs reads that list.
cmake_policy(VERSION 3.22)

# Turns the CUDA_ARCHITECTURES in a variable into a list for kernpack.
function(_kernpack_arch_list variable)
  set(list ${${variable}})
  # To CMake, a bare number means a cubin and PTX.
  list(TRANSFORM list APPEND "+PTX" REGEX "^[0-9]+[af]?$")
  list(JOIN list "," list)
  set(${variable} "${list}" PARENT_SCOPE)
endfunction()

# Sets `variable` to the settings that CMake's own CUDA language would take from `target`.
function(_kernpack_target_settings variable target language)
  set(settings
    @:define "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>"
    @:include "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>"
    @:option "$<TARGET_PROPERTY:${target},COMPILE_OPTIONS>"
    @:standard "$<TARGET_PROPERTY:${target},CUDA_STANDARD>"
    @:feature "$<TARGET_PROPERTY:${target},COMPILE_FEATURES>")

  # Of the language's flags, only the definitions are taken, such as NDEBUG in a release.
  list(APPEND settings @:define)
  foreach(configuration "" ${CMAKE_CONFIGURATION_TYPES} ${CMAKE_BUILD_TYPE})
    string(TOUPPER "CMAKE_${language}_FLAGS_${configuration}" name)
    string(REGEX REPLACE "_$" "" name "${name}")
    separate_arguments(flags NATIVE_COMMAND "${${name}}")
    list(FILTER flags INCLUDE REGEX "^[-/]D.")
    list(TRANSFORM flags REPLACE "^[-/]D(.*)" "\\1")
    list(TRANSFORM flags REPLACE ">" "$<ANGLE-R>")
    if(configuration)
      list(APPEND settings "$<$<CONFIG:${configuration}>:${flags}>")
    else()
      list(APPEND settings ${flags})
    endif()
  endforeach()
  set(${variable} "${settings}" PARENT_SCOPE)
endfunction()

# Sets `variable` to the settings in the properties of each source among the `inputs`.
function(_kernpack_source_settings variable inputs)
  set(kinds arch module define include flag)
  set(properties KERNPACK_ARCHITECTURES KERNPACK_MODULE COMPILE_DEFINITIONS INCLUDE_DIRECTORIES
                 COMPILE_OPTIONS)
  set(settings)
  set(position 0)
  foreach(input IN LISTS inputs)
    # An expression could stand for any number of inputs, after which no position is known.
    if(input MATCHES "\\$<")
      break()
    endif()
    get_filename_component(path "${input}" ABSOLUTE)
    if(NOT EXISTS "${path}" AND input MATCHES "^[^=]*=(.*)")
      get_filename_component(path "${CMAKE_MATCH_1}" ABSOLUTE)
    endif()
    foreach(kind property IN ZIP_LISTS kinds properties)
      get_property(values SOURCE "${path}" PROPERTY ${property})
      if(kind STREQUAL "arch" AND values)
        _kernpack_arch_list(values)
      endif()
      if(NOT "${values}" STREQUAL "")
        list(APPEND settings "@${position}:${kind}" "${values}")
      endif()
    endforeach()
    math(EXPR position "${position} + 1")
  endforeach()
  set(${variable} "${settings}" PARENT_SCOPE)
endfunction()

# Has CMake write all settings to `file`. Only a generated file can evaluate $<COMPILE_LANGUAGE:…>, which
# may stand in the properties of the target and of all that it links to.
function(_kernpack_write_settings target file without_target inputs)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  foreach(candidate C CXX CUDA)
    if(candidate IN_LIST languages)
      set(language ${candidate})
    endif()
  endforeach()
  _kernpack_source_settings(settings "${inputs}")

  if(NOT language STREQUAL "CUDA")
    # CMake evaluates only for an enabled language, so a host language has to stand in. The properties
    # that can be read here are corrected: what they give CUDA is added, and what they give only the
    # host language is left out of all that follows.
    set(for_host)
    set(kinds define include option)
    set(properties COMPILE_DEFINITIONS INCLUDE_DIRECTORIES COMPILE_OPTIONS)
    foreach(kind property IN ZIP_LISTS kinds properties)
      get_property(of_target TARGET ${target} PROPERTY ${property})
      get_property(of_folder DIRECTORY PROPERTY ${property})
      if(NOT without_target AND "${of_target};${of_folder}" MATCHES "\\$<COMPILE_LANG")
        list(APPEND settings "@:${kind}" "${of_target}" "${of_folder}")
        list(APPEND for_host "@:no-more-${kind}" "${of_target}" "${of_folder}")
      endif()
    endforeach()
    string(REGEX REPLACE "\\$<COMPILE_LANG(UAGE|_AND_ID):[^>]*CUDA[^>]*>" "1" settings "${settings}")
    string(REGEX REPLACE "\\$<COMPILE_LANG(UAGE|_AND_ID):[^>]*>" "0" settings "${settings}")
    list(APPEND settings "${for_host}")
  endif()

  get_target_property(architectures ${target} CUDA_ARCHITECTURES)
  if(NOT architectures)
    set(architectures ${CMAKE_CUDA_ARCHITECTURES})
  endif()
  if(architectures)
    # CMake sets CUDA_ARCHITECTURES even if the user did not, so a manifest's `arch` overrides it.
    _kernpack_arch_list(architectures)
    list(APPEND settings @:default-arch "${architectures}")
  endif()
  if(NOT without_target)
    _kernpack_target_settings(of_target ${target} ${language})
    list(APPEND settings "${of_target}")
  endif()
  file(GENERATE OUTPUT "${file}" CONTENT "${settings}" TARGET ${target}
       CONDITION "$<COMPILE_LANGUAGE:${language}>")
endfunction()
