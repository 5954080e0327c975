hicain_layer(fabric USES base runtime link LIBRARIES nlohmann_json::nlohmann_json spdlog::spdlog)
