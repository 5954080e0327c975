hicain_unit_tests(USES link)
