# A second build of the library, in which each atomic operation calls out to the program.
if(NOT WEFT_CONTEXT STREQUAL "asm")
  return()
endif()

get_target_property(sources weft_objects SOURCES)
add_library(weft_probed OBJECT EXCLUDE_FROM_ALL ${sources})
list(FILTER sources INCLUDE REGEX "\\.cpp$")
weft_unity_by_directory(weft_probed ${sources})
set_source_files_properties(${uninstrumented} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
set_target_properties(weft_probed PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(weft_probed PUBLIC WEFT_ATOMICS_HEADER="probe/atomic.hpp")
target_include_directories(weft_probed PUBLIC
  .. $<TARGET_PROPERTY:weft_objects,INCLUDE_DIRECTORIES>)
target_link_libraries(weft_probed PUBLIC $<TARGET_PROPERTY:weft_objects,LINK_LIBRARIES>)
