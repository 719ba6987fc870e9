# Each directory's *_test.cpp files become <directory>_tests, which uses weft as an application does.
# All *_internal_test.cpp files become internal_tests, which can also see the library's insides.
# A directory's own CMakeLists.txt is read afterwards, to adjust that target or add others.

set(WEFT_GTEST_SOURCE "" CACHE PATH "Build GoogleTest from this directory instead of finding it")
if(WEFT_GTEST_SOURCE)
  add_library(weft_gtest STATIC
    ${WEFT_GTEST_SOURCE}/googletest/src/gtest-all.cc ${WEFT_GTEST_SOURCE}/googlemock/src/gmock-all.cc)
  target_include_directories(weft_gtest SYSTEM PRIVATE
    ${WEFT_GTEST_SOURCE}/googletest ${WEFT_GTEST_SOURCE}/googlemock)
  target_compile_options(weft_gtest PRIVATE -O0 -g0 -w)
  add_library(GTest::gmock ALIAS weft_gtest)
else()
  find_package(GTest CONFIG REQUIRED)
endif()

# Test code is most of the build, and full optimisation and debug information double its cost.
set(WEFT_TEST_OPTIONS -O1 -g1 CACHE STRING "Compiler options for test code")
add_compile_options(${WEFT_TEST_OPTIONS} -fno-omit-frame-pointer ${weft_user_options})
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")  # for ccache

if(CMAKE_DISABLE_PRECOMPILE_HEADERS)  # clang-tidy must see the same code as the compiler
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/support/precompiled.hpp>")
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC GTest::gmock Threads::Threads)
target_precompile_headers(test_support PRIVATE support/precompiled.hpp)
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
set_source_files_properties(support/environment.cpp PROPERTIES
  COMPILE_DEFINITIONS WEFT_TEST_EMULATOR="${emulator}")

# weft_add_test(<name> SOURCES <file>... [INTERNAL] [WORKERS <count>...] [TIMEOUT <seconds>])
# Builds a GoogleTest program and registers it as <name>.<count> for each number of workers.
function(weft_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg INTERNAL TIMEOUT "SOURCES;WORKERS")
  if(NOT arg_WORKERS)
    set(arg_WORKERS 1 2 8)
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 120)
  endif()
  add_executable(${name} ${arg_SOURCES})
  weft_unity_by_directory(${name} ${arg_SOURCES})
  target_precompile_headers(${name} REUSE_FROM test_support)
  if(arg_INTERNAL)
    target_link_libraries(${name} PRIVATE test_support weft_objects)
  else()
    target_link_libraries(${name} PRIVATE test_support weft::weft)
  endif()
  foreach(workers IN LISTS arg_WORKERS)
    add_test(NAME ${name}.${workers} COMMAND ${name} --gtest_brief=1)
    set_tests_properties(${name}.${workers} PROPERTIES
      ENVIRONMENT WEFT_WORKERS=${workers} TIMEOUT ${arg_TIMEOUT})
  endforeach()
endfunction()

# weft_probed_test(<name> <target> <argument>...), for a program that links weft_probed. That doubles
# the library's build time, so only GCC's ordinary configuration builds and runs it unasked.
function(weft_probed_test name target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_CROSSCOMPILING
     AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    add_test(NAME ${name} COMMAND ${target} ${ARGN})
    set_tests_properties(${name} PROPERTIES TIMEOUT 240)
  else()
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

file(GLOB internal_sources CONFIGURE_DEPENDS */*_internal_test.cpp)
if(internal_sources)
  weft_add_test(internal_tests INTERNAL SOURCES ${internal_sources})
endif()

file(GLOB directories CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM directories CMakeLists.txt)
foreach(directory IN LISTS directories)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*_test.cpp)
  list(FILTER sources EXCLUDE REGEX "_internal_test\\.cpp$")
  if(sources)
    weft_add_test(${directory}_tests SOURCES ${sources})
  endif()
  file(GLOB own_rules CONFIGURE_DEPENDS ${directory}/CMakeLists.txt)
  if(own_rules)
    add_subdirectory(${directory})
  endif()
endforeach()
