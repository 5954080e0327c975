// Fills the switches' forwarding tables with routes that cannot deadlock.
#pragma once

#include <span>

#include "subnet/topology.h"

namespace hicain::subnet {

// Up/down routing: no route turns towards the root once it has turned away, so no ring of full lanes can
// form. Equal routes are shared out among the LIDs. Pinned entries are written last.
void route_unicast(Topology& topology);
void write_pinned(const ManagedSwitch& owner);

struct Attachment {
  SwitchPort at;
  bool receives = true;
};

// Joins the attachments along the tree that route_unicast() has chosen.
void route_multicast(const Topology& topology, wire::Lid mlid, std::span<const Attachment> attachments);

}  // namespace hicain::subnet
