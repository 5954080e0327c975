find_package(tl-expected REQUIRED)
hicain_layer(base USES wire LIBRARIES fmt::fmt tl::expected)
