pkg_check_modules(pcap REQUIRED IMPORTED_TARGET GLOBAL libpcap)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET GLOBAL yaml-cpp)
hicain_layer(fabric USES base host link pci runtime subnet switch wire
  LIBRARIES nlohmann_json::nlohmann_json spdlog::spdlog PkgConfig::pcap PkgConfig::yaml)
