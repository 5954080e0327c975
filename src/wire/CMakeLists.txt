pkg_check_modules(isal REQUIRED IMPORTED_TARGET GLOBAL libisal)
hicain_layer(wire LIBRARIES PkgConfig::isal)
