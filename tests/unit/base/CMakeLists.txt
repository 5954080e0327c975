hicain_unit_tests(USES base)
