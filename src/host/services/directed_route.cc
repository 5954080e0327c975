#include "host/services/directed_route.h"

namespace hicain::host::services {

using namespace wire;

namespace {

struct Progress {
  explicit Progress(const Mad& message)
      : hops(message.get(smp::kHopCount)),
        pointer(message.get(smp::kHopPointer)),
        returning(message.get<bool>(smp::kReturning)),
        starts_directed(message.get<Lid>(returning ? smp::kDrDlid : smp::kDrSlid) == Lid::kPermissive),
        ends_directed(message.get<Lid>(returning ? smp::kDrSlid : smp::kDrDlid) == Lid::kPermissive),
        first(returning ? hops + 1 : 0),
        last_hop(returning ? 1 : hops),
        end(returning ? 0 : hops + 1) {}

  unsigned hops;
  unsigned pointer;
  bool returning;
  // Otherwise a part that is routed by LID comes before, or after.
  bool starts_directed;
  bool ends_directed;
  // Values of the pointer.
  unsigned first;
  unsigned last_hop;
  unsigned end;
};

// An adapter forwards nothing, so it can only be the end of a route.
bool arrive(Mad& message, const Progress& route) {
  if (route.pointer == route.last_hop && route.ends_directed) message.set(smp::kHopPointer, route.end);
  return message.get(smp::kHopPointer) == route.end;
}

}  // namespace

Way route_outgoing(Mad& message, uint8_t port) {
  const Progress route(message);
  if (route.hops > smp::kMaxHops) return Way::kNowhere;
  if (!route.starts_directed) return route.pointer == route.end ? Way::kLocal : Way::kCable;
  if (route.hops == 0 || route.pointer != route.first)
    return arrive(message, route) ? Way::kLocal : Way::kNowhere;
  const unsigned next = route.returning ? route.hops : 1;
  message.set(smp::kHopPointer, next);
  const Field exit = (route.returning ? smp::kReturnPath : smp::kInitialPath)[next];
  return message.get(exit) == port ? Way::kCable : Way::kNowhere;
}

bool route_incoming(Mad& message, uint8_t port) {
  const Progress route(message);
  if (route.hops > smp::kMaxHops) return false;
  if (!route.returning && route.hops != 0 && route.pointer == route.hops) {
    message.set(smp::kReturnPath[route.hops], port);
  }
  return arrive(message, route);
}

}  // namespace hicain::host::services
