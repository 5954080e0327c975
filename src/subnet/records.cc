// Every kind of record but paths and the members of groups.
#include "subnet/records.h"

namespace hicain::subnet {

using namespace wire;

namespace {

// Visits the end ports that the query's LID allows, each with a record that has its LID. Any of a port's LIDs
// names it.
template <typename Visit>
void for_each_port(const Topology& topology, Query& query, Visit visit) {
  const bool by_lid = query.names(kRecordLid);
  query.ignore(kRecordLid);
  for (const auto& [at, port] : topology.ports) {
    if (by_lid && !port.owns(query.wanted().get<Lid>(kRecordLid))) continue;
    Record record;
    record.set(kRecordLid, port.lid);
    visit(port, record);
  }
}

template <typename Visit>
void for_each_switch(const Topology& topology, Query& query, Visit visit) {
  for_each_port(topology, query, [&](const EndPort& port, Record& record) {
    if (port.at.port == 0) visit(topology.switches[port.at.index], record);
  });
}

// Visits an adapter's port with what is known of it, or each port of a switch with what its agent says now.
template <typename Visit>
void for_each_attribute(const Topology& topology, const EndPort& port, uint16_t id, const Attribute& known,
                        Visit visit) {
  if (port.at.port != 0) return visit(port.number(), known);
  const ManagedSwitch& owner = topology.switches[port.at.index];
  for (unsigned number = 0; number <= port.node_info.get(node_info::kPorts); ++number) {
    visit(number, owner.read(id, id == pkey_table::kId ? number << 16 : number));
  }
}

}  // namespace

void find_nodes(const Topology& topology, Query& query) {
  for_each_port(topology, query, [&](const EndPort& port, Record& record) {
    record.fill(node_record::kInfo, port.node_info.bytes);
    record.fill(node_record::kDescription, port.description.bytes);
    query.offer(record);
  });
}

void find_ports(const Topology& topology, Query& query) {
  uint64_t capabilities = 0;
  if ((query.request().modifier() & port_record::kMatchCapabilityBits) != 0 &&
      query.names(port_record::kCapabilities)) {
    capabilities = query.wanted().get(port_record::kCapabilities);
    query.ignore(port_record::kCapabilities);
  }
  query.ignore(port_record::kOptions);
  for_each_port(topology, query, [&](const EndPort& port, Record& record) {
    for_each_attribute(topology, port, port_info::kId, port.port_info,
                       [&](unsigned number, const Attribute& info) {
                         record.set(port_record::kPort, number);
                         record.fill(port_record::kInfo, info.bytes);
                         if ((info.get(port_info::kCapabilities) & capabilities) == capabilities)
                           query.offer(record);
                       });
  });
}

void find_pkeys(const Topology& topology, Query& query) {
  for_each_port(topology, query, [&](const EndPort& port, Record& record) {
    for_each_attribute(topology, port, pkey_table::kId, port.pkeys,
                       [&](unsigned number, const Attribute& table) {
                         record.set(pkey_record::kPort, number);
                         record.fill(kRecordBlock, table.bytes);
                         query.offer(record);
                       });
  });
}

void find_guids(const Topology& topology, Query& query) {
  for_each_port(topology, query, [&](const EndPort& port, Record& record) {
    record.set(guid_info::kGuid.within(kRecordBlock), port.guid());
    query.offer(record);
  });
}

void find_links(const Topology& topology, Query& query) {
  const auto offer = [&](Lid from, PortNumber from_port, Lid to, PortNumber to_port) {
    Record record;
    record.set(kRecordLid, from);
    record.set(link_record::kFromPort, from_port);
    record.set(link_record::kToLid, to);
    record.set(link_record::kToPort, to_port);
    query.offer(record);
  };
  for (const auto& [at, port] : topology.ports) {
    if (at.port != 0) {
      offer(port.lid, port.number(), Topology::lid_of_switch(at.index), at.port);
      offer(Topology::lid_of_switch(at.index), at.port, port.lid, port.number());
      continue;
    }
    for (const auto& [number, peer] : topology.switches[at.index].peers) {
      offer(port.lid, number, Topology::lid_of_switch(peer.index), peer.port);
    }
  }
}

void find_switches(const Topology& topology, Query& query) {
  for_each_switch(topology, query, [&](const ManagedSwitch& owner, Record& record) {
    record.fill(switch_record::kInfo, owner.read(switch_info::kId).bytes);
    query.offer(record);
  });
}

void find_linear_blocks(const Topology& topology, Query& query) {
  for_each_switch(topology, query, [&](const ManagedSwitch& owner, Record& record) {
    if (query.overflowed()) return;
    for (size_t block = 0; block * linear_table::kBlockSize <= owner.tables().linear_top; ++block) {
      record.set(linear_record::kBlock, block);
      record.fill(kRecordBlock, owner.read(linear_table::kId, block).bytes);
      query.offer(record);
    }
  });
}

void find_multicast_blocks(const Topology& topology, Query& query) {
  for_each_switch(topology, query, [&](const ManagedSwitch& owner, Record& record) {
    const unsigned last_position = owner.control->agent().identity().ports / multicast_table::kPortMask.width;
    for (uint32_t block = 0; block * multicast_table::kBlockSize < owner.tables().multicast.size(); ++block) {
      for (uint32_t position = 0; position <= last_position; ++position) {
        record.set(multicast_record::kPosition, position);
        record.set(multicast_record::kBlock, block);
        record.fill(kRecordBlock, owner.read(multicast_table::kId, position << 28 | block).bytes);
        query.offer(record);
      }
    }
  });
}

void find_managers(const Topology& topology, Query& query) {
  Record record;
  record.set(kRecordLid, kManagerLid);
  record.fill(sm_record::kInfo, topology.sm_info().bytes);
  query.offer(record);
}

}  // namespace hicain::subnet
