# Adapters and a switch together.
hicain_unit_tests(USES test_support switch)
