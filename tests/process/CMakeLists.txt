add_executable(process_exiting exiting.cpp)
target_link_libraries(process_exiting PRIVATE weft::weft)
target_compile_definitions(process_tests PRIVATE WEFT_EXITING="$<TARGET_FILE:process_exiting>")
add_dependencies(process_tests process_exiting)

if(NOT BUILD_SHARED_LIBS OR CMAKE_CROSSCOMPILING OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_test(NAME thousand_exits
    COMMAND process_tests --gtest_brief=1 --gtest_filter=Exiting.* --gtest_repeat=25)
  set_tests_properties(thousand_exits PROPERTIES TIMEOUT 240 ENVIRONMENT WEFT_WORKERS=2)
endif()

# The host is C, so that even the C++ runtime arrives with the plugin.
enable_language(C)
add_library(process_plugin MODULE plugin.cpp)
target_link_libraries(process_plugin PRIVATE weft::weft)
add_executable(process_host host.c)
target_link_libraries(process_host PRIVATE ${CMAKE_DL_LIBS})
add_test(NAME plugin COMMAND process_host $<TARGET_FILE:process_plugin>)
set_tests_properties(plugin PROPERTIES TIMEOUT 120 ENVIRONMENT "WEFT_WORKERS=4;MALLOC_ARENA_MAX=1")
