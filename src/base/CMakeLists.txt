find_package(tl-expected REQUIRED)
hicain_layer(base LIBRARIES tl::expected)
