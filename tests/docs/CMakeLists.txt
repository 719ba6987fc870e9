file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
if(NOT WEFT_BUILD_EXAMPLES OR NOT pages)
  return()
endif()

add_custom_command(OUTPUT blocks.cpp
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/extract.py ${pages} > blocks.cpp
  DEPENDS extract.py ${pages}
  VERBATIM)
weft_add_test(docs_tests SOURCES runner.cpp blocks.cpp)
# An example may name a result just to show its type.
set_source_files_properties(blocks.cpp PROPERTIES
  COMPILE_OPTIONS "-O0;-UNDEBUG;-Wno-unused;-Wno-unused-parameter" SKIP_PRECOMPILE_HEADERS ON)
