# A first build with an empty cache spends its time on library headers, and on optimising code that runs once.
# So this compiles the headers once and each layer as one unit, and optimises only what packets pass through.
option(HICAIN_JOIN_SOURCES "Compile each layer as one unit" ON)

set(standard_headers
  <algorithm> <array> <chrono> <deque> <filesystem> <functional> <list> <map> <memory> <optional> <random> <ranges>
  <set> <span> <string> <unordered_map> <variant> <vector> <fmt/format.h> <tl/expected.hpp>)

# share_headers(NAME LEVEL option HEADERS header... TARGETS target...)
function(share_headers name)
  cmake_parse_arguments(ARG "" "LEVEL" "HEADERS;TARGETS" ${ARGN})
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  target_compile_options(${name} PRIVATE ${ARG_LEVEL})
  target_precompile_headers(${name} PRIVATE ${ARG_HEADERS})
  foreach(target ${ARG_TARGETS})
    target_link_libraries(${target} PRIVATE fmt::fmt)
    # A precompiled header serves only code that has the same options.
    target_compile_options(${target} PRIVATE ${ARG_LEVEL} -fPIC)
    target_precompile_headers(${target} REUSE_FROM ${name})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${HICAIN_JOIN_SOURCES} UNITY_BUILD_BATCH_SIZE 0)
  endforeach()
endfunction()

share_headers(data_headers LEVEL -O2 HEADERS ${standard_headers}
  TARGETS hicain_wire hicain_base hicain_nic hicain_switch hicain_runtime hicain_link hicain_pci hicain_host)
share_headers(control_headers LEVEL -O0 HEADERS ${standard_headers}
  TARGETS hicain_subnet hicain_host_services hicain_sim hicain_lab hicain_command hicain-vswitchd)
share_headers(json_headers LEVEL -O0 HEADERS ${standard_headers} <nlohmann/json.hpp> TARGETS hicain_fabric hicain)

# Their private names clash with a neighbour's.
set_source_files_properties(src/subnet/agent_tables.cc src/subnet/paths.cc src/host/services/connection_receive.cc
  src/sim/report_text.cc src/cli/sim_command.cc
  TARGET_DIRECTORY hicain_subnet hicain_host_services hicain_sim hicain PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
