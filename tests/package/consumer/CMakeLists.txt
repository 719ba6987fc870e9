# A user's project. consume.sh copies it out of the checkout and adds the README's example.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)

if(WEFT_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY ${WEFT_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(weft)
  if(DEFINED BUILD_SHARED_LIBS OR DEFINED BUILD_TESTING)
    message(FATAL_ERROR "weft changed the enclosing project's settings")
  endif()
else()
  find_package(weft 0.1 REQUIRED)
endif()

add_executable(app main.cpp)
target_link_libraries(app PRIVATE weft::weft)
