if(WEFT_CONTEXT STREQUAL "boost")
  set_source_files_properties(machine_test.cpp TARGET_DIRECTORY context_tests
    PROPERTIES COMPILE_DEFINITIONS WEFT_CONTEXT_BOOST)
endif()
