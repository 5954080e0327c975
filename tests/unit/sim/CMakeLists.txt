hicain_unit_tests(USES sim)
