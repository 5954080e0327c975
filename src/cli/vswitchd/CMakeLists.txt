add_executable(hicain-vswitchd main.cc)
target_link_libraries(hicain-vswitchd PRIVATE hicain_command hicain_fabric hicain_lab)
