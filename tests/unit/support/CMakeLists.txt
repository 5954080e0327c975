# The virtual-clock fixture, for the tests of every layer that holds an adapter.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(hicain_test_support STATIC ${sources})
target_include_directories(hicain_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests/unit)
target_link_libraries(hicain_test_support PUBLIC hicain_pci GTest::gtest)
