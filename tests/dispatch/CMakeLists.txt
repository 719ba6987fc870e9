weft_add_test(idle_tests SOURCES idle.cpp WORKERS 8)
