add_test(NAME layering
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/layering.py ${PROJECT_SOURCE_DIR})

# The rest is about the library as it is shipped: shared, and not instrumented.
if(NOT BUILD_SHARED_LIBS OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

add_test(NAME library_file
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/library_file.py
    ${CMAKE_READELF} $<TARGET_FILE:weft> ${PROJECT_SOURCE_DIR}/include)

add_executable(load_tests load.cpp)
add_dependencies(load_tests weft)
target_link_libraries(load_tests PRIVATE test_support ${CMAKE_DL_LIBS})
target_precompile_headers(load_tests REUSE_FROM test_support)
add_test(NAME load_tests COMMAND load_tests)
set_tests_properties(load_tests PROPERTIES ENVIRONMENT WEFT_LIBRARY=$<TARGET_FILE:weft>)

# These build whole projects, so they run only when asked for: ctest -C packaging -L packaging
foreach(way IN ITEMS installed headers_alone deb fetch_content static_lto)
  add_test(NAME packaging.${way} CONFIGURATIONS packaging
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/consume.sh ${way} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(packaging.${way} PROPERTIES
    LABELS packaging TIMEOUT 600 ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
endforeach()
