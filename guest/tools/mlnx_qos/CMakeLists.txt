# Static, like the agent.
pkg_check_modules(NETLINK REQUIRED libnl-3.0)
add_executable(mlnx_qos dcb.cc main.cc options.cc report.cc)
set_target_properties(mlnx_qos PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/guest/bin)
target_include_directories(mlnx_qos PRIVATE ${PROJECT_SOURCE_DIR}/guest)
target_include_directories(mlnx_qos SYSTEM PRIVATE ${NETLINK_INCLUDE_DIRS})
target_link_libraries(mlnx_qos PRIVATE CLI11::CLI11 fmt::fmt-header-only ${NETLINK_LIBRARIES})
target_link_options(mlnx_qos PRIVATE -static -s -Wl,--gc-sections)
# Parts of libnl that are never called look up names, which the linker warns of in a static program.
foreach(lookup getaddrinfo getprotobyname getprotobynumber)
  target_link_options(mlnx_qos PRIVATE -Wl,--defsym=${lookup}=abort)
endforeach()
