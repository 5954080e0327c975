pkg_check_modules(mnl REQUIRED IMPORTED_TARGET GLOBAL libmnl)
hicain_layer(host USES nic host_services runtime LIBRARIES fmt::fmt PkgConfig::mnl)
target_compile_definitions(hicain_host PRIVATE
  HICAIN_VERSION_NUMBERS=${PROJECT_VERSION_MAJOR},${PROJECT_VERSION_MINOR},${PROJECT_VERSION_PATCH})
