// The cable of an adapter that runs inside the daemon, as link::Uplink is that of one outside.
#pragma once

#include <functional>

#include "base/link_terms.h"
#include "fabric/agenda.h"
#include "link/handshake.h"
#include "link/local_cable.h"

namespace hicain::fabric {

class Port;

// Give it to the adapter as its cable, and then to Port::attach_device(). Either may be destroyed first.
class Plug final : public link::LocalCable {
 public:
  // `device` is woken by frames, by credit that it was refused, and after `on_change`. That runs whenever
  // up(), mode() or terms() may have changed, and never within the device's poll(). A link that is replaced
  // is seen to go down first.
  Plug(Task& device, std::function<void()> on_change)
      : LocalCable([&device] { device.wake(); }), device_(device), on_change_(std::move(on_change)) {}
  ~Plug() override;

  [[nodiscard]] link::LinkMode mode() const { return mode_; }
  [[nodiscard]] const LinkTerms& terms() const { return terms_; }

  // Drops the link at a subnet manager's request, once the answer has had time to cross it. Unless it is to
  // come back, it stays down until the next call.
  void retrain(bool come_back);

 private:
  friend class Port;

  void announce() {
    on_change_();
    device_.wake();
  }

  Task& device_;
  std::function<void()> on_change_;
  Port* port_ = nullptr;
  link::LinkMode mode_ = link::LinkMode::kEthernet;
  LinkTerms terms_;
};

}  // namespace hicain::fabric
