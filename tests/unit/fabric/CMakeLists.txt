hicain_unit_tests(USES fabric LIBRARIES Threads::Threads)
