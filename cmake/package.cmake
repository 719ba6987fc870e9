# `cpack` in the build directory makes a .deb of all that `cmake --install` would install.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The weft project" CACHE STRING "The maintainer named in the .deb")
set(CPACK_DEBIAN_PACKAGE_NAME libweft-dev)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
