hicain_layer(sim USES base fabric nic pci subnet switch wire LIBRARIES fmt::fmt nlohmann_json::nlohmann_json)
