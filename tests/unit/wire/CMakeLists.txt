hicain_unit_tests(USES wire)
