hicain_unit_tests(USES switch)
