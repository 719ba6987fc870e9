# Backtraces must not depend on how users' code is compiled, but perf's walk needs frame pointers.
add_executable(inspect_subject subject.cpp)
target_compile_options(inspect_subject PRIVATE -O2 -g -fomit-frame-pointer)
add_executable(inspect_subject_unoptimised subject.cpp)
target_compile_options(inspect_subject_unoptimised PRIVATE -O0 -g1)
target_link_libraries(inspect_subject PRIVATE weft::weft)
target_link_libraries(inspect_subject_unoptimised PRIVATE weft::weft)

set(groups Trace Reports)
if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  list(APPEND groups Debuggers)  # a core file would hold all of a sanitizer's shadow memory
endif()
foreach(group IN LISTS groups)
  string(TOLOWER ${group} name)
  add_test(NAME inspect_${name}_tests.2 COMMAND ${Python3_EXECUTABLE}
    ${CMAKE_CURRENT_SOURCE_DIR}/tools_test.py ${group} $<TARGET_FILE:inspect_subject>
    ${PROJECT_SOURCE_DIR}/src/inspect/weft-gdb.py ${CMAKE_CROSSCOMPILING_EMULATOR})
  set_tests_properties(inspect_${name}_tests.2 PROPERTIES ENVIRONMENT WEFT_WORKERS=2 TIMEOUT 120)
endforeach()
