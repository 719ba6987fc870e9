if(NOT WEFT_CONTEXT STREQUAL "asm" OR CMAKE_CROSSCOMPILING OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

add_executable(weft-model main.cpp checker.cpp host.cpp protocols.cpp runtime.cpp)
target_link_libraries(weft-model PRIVATE weft_probed)
target_compile_options(weft-model PRIVATE -U_FORTIFY_SOURCE)  # Relacy jumps between stacks
foreach(name IN ITEMS syscall clock_gettime sched_yield sched_getcpu nanosleep
    pthread_mutex_lock pthread_mutex_unlock pthread_key_create __cxa_guard_acquire __cxa_guard_release)
  target_link_options(weft-model PRIVATE LINKER:--wrap=${name})
endforeach()
weft_probed_test(model weft-model)
