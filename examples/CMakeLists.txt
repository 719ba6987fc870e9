# Each .cpp file here is a program, example_<name>, and a test that passes if the program does.

find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(glib QUIET IMPORTED_TARGET glib-2.0)
  pkg_check_modules(sqlite3 QUIET IMPORTED_TARGET sqlite3)
endif()
find_package(Boost 1.77 CONFIG QUIET)  # the first whose Asio can cancel one operation

# <name>_needs lists optional targets: PkgConfig::glib, PkgConfig::sqlite3, Boost::headers.
# <name>_arguments are given to the program when it runs as a test.
# A server runs until it is stopped, so tests/io/servers.py is its test.
set(servers echo_server gateway http_server)
set(http_server_needs Boost::headers)
set(demo_arguments 20000)
set(glib_main_loop_needs PkgConfig::glib)
set(word_count_needs PkgConfig::sqlite3)
set(word_count_arguments ${PROJECT_SOURCE_DIR}/docs :memory:)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  set(missing "")
  foreach(dependency IN LISTS ${name}_needs)
    if(NOT TARGET ${dependency})
      list(APPEND missing ${dependency})
    endif()
  endforeach()
  if(missing)
    message(STATUS "Skipping the example ${name}, which needs ${missing}")
    continue()
  endif()
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE weft::weft ${${name}_needs})
  if(NOT name IN_LIST servers)
    add_test(NAME example_${name} COMMAND example_${name} ${${name}_arguments})
  elseif(BUILD_TESTING)
    add_test(NAME example_${name} COMMAND ${Python3_EXECUTABLE}
      ${PROJECT_SOURCE_DIR}/tests/io/servers.py $<TARGET_FILE:example_${name}>)
  else()
    continue()
  endif()
  set_tests_properties(example_${name} PROPERTIES TIMEOUT 60)
endforeach()

if(TARGET example_word_count)
  add_test(NAME example_word_count_database
    COMMAND ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tests/sync/word_count.py
      ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:example_word_count>)
  set_tests_properties(example_word_count_database PROPERTIES TIMEOUT 60)
endif()
