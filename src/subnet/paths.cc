// Path records: which ports can talk, and on what terms.
#include "subnet/records.h"

namespace hicain::subnet {

using namespace wire;
using namespace wire::path_record;

namespace {

std::vector<const EndPort*> ends(const Topology& topology, const Query& query, Field gid, Field lid) {
  const Gid wanted_gid = query.wanted().part<Gid>(gid);
  const bool by_gid = query.names(gid);
  const bool by_lid = query.names(lid);
  std::vector<const EndPort*> found;
  for (const auto& [at, port] : topology.ports) {
    if ((!by_gid || port.gid() == wanted_gid) && (!by_lid || port.owns(query.wanted().get<Lid>(lid)))) {
      found.push_back(&port);
    }
  }
  return found;
}

// Zero if the ports share no partition that the query allows.
uint16_t common_pkey(const Query& query, const EndPort& source, const EndPort& destination) {
  const auto is_shared = [&](uint16_t pkey) {
    return pkeys_match(source.membership(pkey), destination.membership(pkey));
  };
  if (query.names(kPkey)) {
    const auto pkey = query.wanted().get<uint16_t>(kPkey);
    return is_shared(pkey) ? pkey : 0;
  }
  for (size_t index = 0; index < kPkeys; ++index) {
    const auto pkey = source.pkeys.get<uint16_t>(pkey_table::kPkey[index]);
    if (pkey != 0 && is_shared(pkey)) return pkey;
  }
  return 0;
}

// With an LMC there is a path for each pair of LIDs. The first few have no LID in common.
void add_paths(Query& query, const EndPort& source, const EndPort& destination, Record& path) {
  size_t left = SIZE_MAX;
  if (query.names(kCount)) left = query.wanted().get(kCount);
  if (query.request().method() == Method::kGet) left = 1;
  path.fill(kSgid, source.gid().bytes);
  path.fill(kDgid, destination.gid().bytes);
  const unsigned shifts = query.names(kSlid) ? 1 : source.lids();
  const unsigned offsets = query.names(kDlid) ? 1 : destination.lids();
  for (unsigned pair = 0; pair < shifts * offsets && left != 0 && !query.overflowed(); ++pair, --left) {
    path.set(kSlid, number(source.lid) + (pair / offsets + pair % offsets) % source.lids());
    path.set(kDlid, number(destination.lid) + pair % offsets);
    query.copy_named({kSlid, kDlid}, path);
    query.add(path);
  }
}

}  // namespace

void find_paths(const Topology& topology, Query& query) {
  Record path;
  path.set(kReversible, true);
  query.copy_named({kServiceHigh, kServiceLow, kFlowLabel, kHopLimit, kTrafficClass, kQosClass, kSl}, path);
  if (!query.agrees(path, {kRaw}) || !query.choose(kMtu, kMtus, path) || !query.choose(kRate, kRates, path) ||
      !query.choose(kLife, kLifetimes, path)) {
    return;
  }
  const auto destinations = ends(topology, query, kDgid, kDlid);
  for (const EndPort* source : ends(topology, query, kSgid, kSlid)) {
    for (const EndPort* destination : destinations) {
      if (query.overflowed()) return;
      path.set(kPkey, common_pkey(query, *source, *destination));
      if (path.get(kPkey) != 0 && topology.connected(*source, *destination))
        add_paths(query, *source, *destination, path);
    }
  }
}

}  // namespace hicain::subnet
