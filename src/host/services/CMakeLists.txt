# What a kernel would supply above verbs. It does no I/O, so it needs only the adapter.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(hicain_host_services STATIC ${sources})

set(view ${PROJECT_BINARY_DIR}/include/host_services)
file(MAKE_DIRECTORY ${view}/host)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/host/services SYMBOLIC)
target_include_directories(hicain_host_services PUBLIC ${view})
target_link_libraries(hicain_host_services PUBLIC hicain_nic)
