#include "host/service_extension.h"

#include <fstream>

#include "host/device.h"
#include "host/node.h"
#include "host/services/datagram_queue.h"

namespace hicain::host {
namespace {

static_assert(services::kReservedNumbers <= Device::kFirstNumber);

// In the node's folder, for those who wait for a server.
constexpr const char* kListenersFile = "rdma_cm_listeners";

class ServiceFile final : public File {
 public:
  explicit ServiceFile(std::unique_ptr<services::DeviceFile> file) : file_(std::move(file)) {
    file_->watch([this](bool readable) { set_readable(readable); });
  }

  int64_t write(Call& call, std::span<const uint8_t> bytes) override {
    Program program(call);
    return file_->write(program, bytes);
  }
  int64_t read(Call& call, uint64_t address, size_t size) override {
    Program program(call);
    return file_->read(program, address, size);
  }
  int64_t ioctl(Call& call, uint32_t request, uint64_t argument) override {
    Program program(call);
    return file_->ioctl(program, request, argument);
  }

 private:
  class Program final : public services::Caller {
   public:
    explicit Program(Call& call) : call_(call) {}

    bool read(uint64_t address, std::span<uint8_t> to) override { return call_.read(address, to); }
    bool write(uint64_t address, std::span<const uint8_t> from) override {
      return call_.write(address, from);
    }
    [[nodiscard]] bool has_other_reader() const override { return call_.request().flags != 0; }
    // The library has looked the descriptor up.
    services::DeviceFile* file(int /*descriptor*/) override {
      const auto* other = dynamic_cast<ServiceFile*>(call_.other_file());
      return other ? other->file_.get() : nullptr;
    }

   private:
    Call& call_;
  };

  std::unique_ptr<services::DeviceFile> file_;
};

}  // namespace

ServiceExtension::ServiceExtension(Node& node)
    : node_(node), services_(runtime::now, std::random_device()()) {
  for (Port* port : node.ports()) {
    Device& device = port->device();
    services_.add_port(device.adapter(), port->number(), device.guid(), device.index(),
                       [port](std::span<const uint8_t> frame) { port->send_frame(frame); });
    is_infiniband_.push_back(port->is_infiniband());
    on_addresses(*port);
  }
  node.set_resolver([this](Port& port, unsigned gid_index, const wire::Gid& destination, auto done) {
    services_.port(port.index()).find_mac(gid_index, destination, std::move(done));
  });
  list_listeners({});
}

Opened ServiceExtension::open(std::string_view name, Port* port, Call& /*call*/) {
  if (name == "rdma_cm") return std::make_unique<ServiceFile>(services_.open_rdma_cm());
  if (!port) return tl::make_unexpected(ENOENT);
  services::PortServices& own = services_.port(port->index());
  auto file =
      name.starts_with("umad") ? services::Services::open_umad(own) : services::Services::open_issm(own);
  if (!file) return tl::make_unexpected(EAGAIN);
  return std::make_unique<ServiceFile>(std::move(file));
}

bool ServiceExtension::poll(Time now) {
  if (const auto ports = services_.take_listeners()) list_listeners(*ports);
  return services_.poll(now);
}

void ServiceExtension::on_link(Port& port) {
  if (is_infiniband_[port.index()] == port.is_infiniband()) return;
  is_infiniband_[port.index()] = port.is_infiniband();
  services_.on_link_layer_changed(services_.port(port.index()));
}

// On Ethernet only an address with a GID can be used.
void ServiceExtension::on_addresses(Port& port) {
  auto& known = services_.port(port.index()).local.addresses;
  known.clear();
  const auto add = [&](const Address& address, size_t gid_index) {
    known.push_back({address.ip, static_cast<uint8_t>(address.prefix_length), address.interface_index,
                     address.vlan.value_or(0), port.mac(), static_cast<uint8_t>(gid_index)});
  };
  if (port.is_infiniband()) {
    for (const Address& address : port.addresses()) add(address, 0);
  }
  for (size_t index = 0; index < port.gids().size(); ++index) {
    if (const auto& address = port.gids()[index]) add(*address, index);
  }
}

void ServiceExtension::list_listeners(const std::set<uint16_t>& ports) const {
  // Writing over the old file would make ext4 wait for the disk.
  std::error_code ignored;
  std::filesystem::remove(node_.folder() / kListenersFile, ignored);
  if (ports.empty()) return;
  std::ofstream file(node_.folder() / kListenersFile);
  for (const uint16_t port : ports) file << port << '\n';
}

}  // namespace hicain::host
