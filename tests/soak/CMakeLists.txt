if(NOT WEFT_CONTEXT STREQUAL "asm")
  return()
endif()

add_executable(weft-soak main.cpp mischief.cpp episodes.cpp ../support/process.cpp)
target_link_libraries(weft-soak PRIVATE weft_probed)
target_link_options(weft-soak PRIVATE LINKER:--wrap=mmap)
weft_probed_test(soak weft-soak --seconds 8)
