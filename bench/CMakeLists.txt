file(GLOB comparison CONFIGURE_DEPENDS compare/CMakeLists.txt)
if(comparison)
  add_subdirectory(compare)
endif()
