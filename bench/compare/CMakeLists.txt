find_package(Boost CONFIG QUIET COMPONENTS context)
if(NOT TARGET benchmark::benchmark OR NOT TARGET Boost::context)
  message(STATUS "Skipping weft-compare, which needs Google Benchmark and Boost.Context")
  return()
endif()

add_executable(weft-compare
  charts.cpp crossovers.cpp main.cpp measure.cpp report.cpp
  rings.cpp scheduled.cpp trees.cpp unscheduled.cpp)
add_dependencies(workloads weft-compare)
target_link_libraries(weft-compare PRIVATE
  weft::weft benchmark::benchmark Boost::context fmt::fmt Threads::Threads)

string(REPLACE GNU GCC compiler "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
target_compile_definitions(weft-compare PRIVATE
  WEFT_COMPARE_COMPILER="${compiler}, ${CMAKE_BUILD_TYPE}"
  WEFT_COMPARE_PROCESSOR="${CMAKE_SYSTEM_PROCESSOR}")

if(WEFT_CONTEXT STREQUAL "asm")
  target_sources(weft-compare PRIVATE registers.cpp ${switch_source})
  target_include_directories(weft-compare PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(weft-compare PRIVATE WEFT_COMPARE_ASSEMBLY)
endif()

file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(weft-compare PROPERTIES INSTALL_RPATH "$ORIGIN/${to_library}")
install(TARGETS weft-compare OPTIONAL)

if(BUILD_TESTING)
  add_test(NAME compare
    COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/check.py ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR})
  set_tests_properties(compare PROPERTIES TIMEOUT 120)
endif()
