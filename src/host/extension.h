// What a kernel has besides verbs, as parts that are added to a node: rdma_cm, umad, the network stack.
#pragma once

#include <string_view>

#include "host/file.h"
#include "host/port.h"

namespace hicain::host {

// The error is an errno value.
using Opened = tl::expected<std::unique_ptr<File>, int>;

// Only on_frame() runs within an adapter's poll. Files are destroyed before extensions, and those before the
// adapters.
class Extension {
 public:
  Extension() = default;
  Extension(const Extension&) = delete;
  Extension& operator=(const Extension&) = delete;
  virtual ~Extension() = default;

  // "rdma_cm", or "umadN" or "issmN" with the port whose index is N. ENOENT leaves it to others.
  virtual Opened open(std::string_view /*name*/, Port* /*port*/, Call& /*call*/) {
    return tl::make_unexpected(ENOENT);
  }

  // Follows each poll of the adapters. It returns true if it gave them work.
  virtual bool poll(Time /*now*/) { return false; }
  [[nodiscard]] virtual Time deadline() const { return kNever; }

  // The link has gone up or down, or has changed its link layer.
  virtual void on_link(Port& /*port*/) {}
  virtual void on_addresses(Port& /*port*/) {}
  // The port events of verbs, on both link layers.
  virtual void on_event(Port& /*port*/, hicain_event_type /*type*/) {}
  // An Ethernet frame that is not RDMA.
  virtual void on_frame(Port& /*port*/, const wire::EthernetHeader& /*header*/, Frame /*frame*/) {}
};

}  // namespace hicain::host
