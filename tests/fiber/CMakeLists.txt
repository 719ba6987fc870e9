if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()  # these programs are about the code that an ordinary build gets
endif()

# Each way of building gives the compiler other thread-local addresses to keep across a suspension.
# The position-independent one puts main() in a shared library, for the dynamic TLS models.
add_executable(optimised_plain optimised.cpp)
add_executable(optimised_lto optimised.cpp)
set_target_properties(optimised_lto PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
add_library(optimised_library SHARED optimised.cpp)
foreach(target optimised_plain optimised_lto optimised_library)
  target_compile_options(${target} PRIVATE -O2)
  target_link_libraries(${target} PRIVATE weft::weft)
endforeach()

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_executable(optimised_pic ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(optimised_pic PRIVATE optimised_library)

foreach(build plain lto pic)
  add_test(NAME optimised_${build} COMMAND optimised_${build})
  set_tests_properties(optimised_${build} PROPERTIES TIMEOUT 60)
endforeach()
