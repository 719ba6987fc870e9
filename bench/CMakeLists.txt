find_package(benchmark CONFIG QUIET)
find_package(TBB CONFIG QUIET)
find_package(Boost CONFIG QUIET OPTIONAL_COMPONENTS fiber)

# In a unity build, GCC warns about every coroutine template that uses a file-local type.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

# The programs that run.py compares. All take a workload's name and a number of workers.
add_custom_target(workloads)
add_library(harness OBJECT harness.cpp)
target_include_directories(harness PUBLIC .)

function(add_workloads runtime library)
  if(NOT TARGET ${library})
    message(STATUS "Skipping ${runtime}-workloads, which needs ${library}")
    return()
  endif()
  add_executable(${runtime}-workloads ${ARGN})
  target_link_libraries(${runtime}-workloads PRIVATE harness ${library} Threads::Threads)
  add_dependencies(workloads ${runtime}-workloads)
endfunction()

file(GLOB workload_sources CONFIGURE_DEPENDS workloads/*.cpp)
add_workloads(weft weft::weft ${workload_sources})
add_workloads(boost-fiber Boost::fiber peers/boost_fiber.cpp)
add_workloads(tbb TBB::tbb peers/tbb.cpp)
add_workloads(epoll Threads::Threads peers/epoll.cpp)

if(BUILD_TESTING)  # each workload checks its own result
  add_test(NAME workloads COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/run.py
    ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} --runs 1 --workers 2 --peers none)
  set_tests_properties(workloads PROPERTIES TIMEOUT 300 COST 100)  # the longest starts first
endif()

if(TARGET benchmark::benchmark_main)
  file(GLOB feature_sources CONFIGURE_DEPENDS features/*.cpp)
  add_executable(weft-features ${feature_sources})
  target_include_directories(weft-features PRIVATE .)
  target_link_libraries(weft-features PRIVATE weft::weft benchmark::benchmark_main)
  add_test(NAME features COMMAND weft-features --benchmark_min_time=0.001 --benchmark_filter=-/1000000/)
  set_tests_properties(features PROPERTIES TIMEOUT 120)
else()
  message(STATUS "Skipping weft-features, which needs Google Benchmark")
endif()

add_subdirectory(compare)
