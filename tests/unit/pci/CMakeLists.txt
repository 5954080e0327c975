hicain_unit_tests(USES test_support)
target_compile_options(pci_test PRIVATE -O0)
