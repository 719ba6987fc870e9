# Asio takes long to compile, so by default only builds that have the examples test the bridge.
option(WEFT_TEST_ASIO "Test <weft/asio.hpp>" ${WEFT_BUILD_EXAMPLES})
find_package(Boost 1.80 CONFIG QUIET)  # the test uses as_tuple
if(WEFT_TEST_ASIO AND TARGET Boost::headers)
  weft_add_test(asio_tests SOURCES asio/bridge_test.cpp WORKERS 2)
  target_link_libraries(asio_tests PRIVATE Boost::headers)
elseif(WEFT_TEST_ASIO)
  message(STATUS "Skipping asio_tests, which need Boost 1.80 or later")
endif()
