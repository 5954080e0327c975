hicain_layer(pci USES nic runtime link)
target_compile_definitions(hicain_pci PRIVATE
  HICAIN_VERSION_NUMBERS=${PROJECT_VERSION_MAJOR},${PROJECT_VERSION_MINOR},${PROJECT_VERSION_PATCH})

add_library(hicain-engine MODULE library/exports.cc)
target_link_libraries(hicain-engine PRIVATE hicain_pci)
