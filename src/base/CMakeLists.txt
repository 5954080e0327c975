find_package(tl-expected REQUIRED)
hicain_layer(base USES abi wire LIBRARIES fmt::fmt tl::expected)
