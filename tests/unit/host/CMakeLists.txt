hicain_unit_tests(USES host_services switch)
