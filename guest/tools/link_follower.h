// Keeps a port's IPv4 addresses on the interface that works, as its link layer changes.
#pragma once

namespace hicain::agent {

// When a port's IPoIB interface appears, it is named, brought up and given the addresses of the port's
// Ethernet interface. When it goes, its addresses go back. Between changes this sleeps.
[[noreturn]] void follow_link_layers();

}  // namespace hicain::agent
