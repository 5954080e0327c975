// What an adapter does to the directed route of an SMP that it sends or receives (section 14.2.2).
#pragma once

#include "wire/mad.h"

namespace hicain::host::services {

enum class Way : uint8_t { kNowhere, kCable, kLocal };

// Both advance the hop pointer.
Way route_outgoing(wire::Mad& message, uint8_t port);
// Whether the SMP has arrived.
bool route_incoming(wire::Mad& message, uint8_t port);

}  // namespace hicain::host::services
