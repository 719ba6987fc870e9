# Debian's cross compiler, with tests run under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR /usr/bin/qemu-aarch64 -L /usr/aarch64-linux-gnu)

# The host's fmt headers and GoogleTest sources serve any target, so no arm64 package is needed.
set(fmt_DIR /usr/lib/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu/cmake/fmt CACHE PATH "")
set(WEFT_FMT_HEADER_ONLY ON CACHE BOOL "")
set(WEFT_GTEST_SOURCE /usr/src/googletest CACHE PATH "")
set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)
