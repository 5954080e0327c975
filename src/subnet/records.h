// Answers the queries that only describe the subnet.
#pragma once

#include "subnet/query.h"

namespace hicain::subnet {

void find_nodes(const Topology& topology, Query& query);
void find_ports(const Topology& topology, Query& query);
void find_links(const Topology& topology, Query& query);
void find_switches(const Topology& topology, Query& query);
void find_linear_blocks(const Topology& topology, Query& query);
void find_multicast_blocks(const Topology& topology, Query& query);
void find_guids(const Topology& topology, Query& query);
void find_pkeys(const Topology& topology, Query& query);
void find_managers(const Topology& topology, Query& query);
void find_paths(const Topology& topology, Query& query);

}  // namespace hicain::subnet
