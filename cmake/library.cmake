# Defines weft::weft, and weft_objects for the tests and benchmarks that reach inside it.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# Unity builds, which CI uses, make one translation unit of each directory.
function(weft_unity_by_directory target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH directory)
    cmake_path(GET directory FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${group}")
  endforeach()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS src/*/*.cpp)
add_library(weft_objects OBJECT ${sources})
weft_unity_by_directory(weft_objects ${sources})
set_target_properties(weft_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(weft_objects PUBLIC include src)

set(weft_dependencies Threads::Threads ${CMAKE_DL_LIBS})
if(WEFT_FMT_HEADER_ONLY)
  list(APPEND weft_dependencies fmt::fmt-header-only)
else()
  list(APPEND weft_dependencies fmt::fmt)
endif()

# A frame larger than a stack's guard would jump over it, unless the compiler probes each page.
set(weft_user_options -fstack-clash-protection)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 18
   AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(WARNING "This Clang cannot probe stacks here: a frame over 64 KiB can jump a guard")
  set(weft_user_options "")
endif()
# Aligned functions keep a change in one from shifting the speed of the others.
set(library_options ${weft_user_options} -fno-plt -fno-semantic-interposition -falign-functions=64
  -fno-omit-frame-pointer -fno-stack-protector -ftls-model=initial-exec)
target_compile_options(weft_objects PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${library_options}>")

# Code that runs between two stacks, where a sanitizer's own bookkeeping would be wrong.
file(GLOB uninstrumented CONFIGURE_DEPENDS src/*/*_uninstrumented.cpp)
set_source_files_properties(${uninstrumented} PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-fno-lto")

set(switch_source ${PROJECT_SOURCE_DIR}/asm/switch_${CMAKE_SYSTEM_PROCESSOR}.S)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  set(default_context asm)
else()
  set(default_context boost)
endif()
set(WEFT_CONTEXT ${default_context} CACHE STRING "The context switch: asm or boost")

if(WEFT_CONTEXT STREQUAL "boost")
  find_package(Boost CONFIG REQUIRED COMPONENTS context)
  list(APPEND weft_dependencies Boost::context)
  file(GLOB context_sources CONFIGURE_DEPENDS src/context/*.cpp)
  set_source_files_properties(${context_sources} PROPERTIES COMPILE_DEFINITIONS WEFT_CONTEXT_BOOST)
elseif(WEFT_CONTEXT STREQUAL default_context)
  file(GLOB switch_source CONFIGURE_DEPENDS ${switch_source})
  target_sources(weft_objects PRIVATE ${switch_source})
else()
  message(FATAL_ERROR "WEFT_CONTEXT is \"${WEFT_CONTEXT}\": use boost, or asm on x86-64 and AArch64")
endif()
target_link_libraries(weft_objects PUBLIC ${weft_dependencies})

add_library(weft $<TARGET_OBJECTS:weft_objects>)
add_library(weft::weft ALIAS weft)
target_compile_features(weft PUBLIC cxx_std_20)
target_compile_options(weft INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${weft_user_options}>")
target_include_directories(weft PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(weft PRIVATE ${weft_dependencies})

set(version_script ${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(weft PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${version_script})
# nodelete: workers and the fault handler may outlive the plugin that loaded the library.
# -Bsymbolic: binding to that plugin's copy of a type's information would keep it loaded too.
target_link_options(weft PRIVATE
  LINKER:--version-script=${version_script},-z,nodelete,-z,noexecstack,-Bsymbolic)
