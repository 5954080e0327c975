hicain_unit_tests(USES lab)
