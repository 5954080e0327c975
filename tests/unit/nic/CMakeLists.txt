hicain_unit_tests(USES test_support)
# The test bodies do little work of their own, and compile much faster this way.
target_compile_options(nic_test PRIVATE -O0)
