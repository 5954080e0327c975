# hicain-agent runs in guests, whose libraries differ from this machine's, so it is static.
set(lab ${PROJECT_SOURCE_DIR}/src/lab)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(hicain-agent ${sources} ${lab}/agent_protocol.cc ${lab}/node_queries.cc ${lab}/process.cc)
set_target_properties(hicain-agent PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/guest/bin)
target_include_directories(hicain-agent PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/guest)
target_link_libraries(hicain-agent PRIVATE fmt::fmt-header-only)
target_link_options(hicain-agent PRIVATE -static -s)

add_subdirectory(mlnx_qos)
