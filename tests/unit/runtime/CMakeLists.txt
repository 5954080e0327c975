hicain_unit_tests(USES runtime)
