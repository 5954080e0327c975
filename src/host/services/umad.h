// The devices through which programs such as opensm send and receive management datagrams.
#pragma once

#include <array>
#include <deque>

#include "host/services/device_file.h"
#include "host/services/port_services.h"

namespace hicain::host::services {

// An open /dev/infiniband/umadN.
class UmadFile final : public DeviceFile {
 public:
  explicit UmadFile(PortServices& port) : port_(port) {}

  int64_t write(Caller& caller, std::span<const uint8_t> bytes) override;
  int64_t read(Caller& caller, uint64_t address, size_t size) override;
  int64_t ioctl(Caller& caller, uint32_t request, uint64_t argument) override;

 private:
  static constexpr size_t kMaxAgents = 32;
  // Past this much, what arrives for a program that does not read is dropped.
  static constexpr size_t kMaxWaitingBytes = size_t{128} << 20;
  static constexpr size_t kMaxUnresolved = 1024;

  struct Agent {
    std::unique_ptr<MadAgent> agent;
    wire::Qpn qp{};
  };

  [[nodiscard]] size_t header_size() const;
  // Returns its number, or a negated errno.
  int add_agent(uint32_t qpn, const Interest& interest, uint8_t rmpp_version, bool own_rmpp);
  int64_t report_agent(Caller& caller, uint64_t argument, int number);
  void on_datagram(uint32_t agent, const Datagram& datagram);
  void queue(std::span<const uint8_t> header, std::span<const uint8_t> message);

  PortServices& port_;
  std::array<Agent, kMaxAgents> agents_;
  std::deque<Bytes> waiting_;  // as read() gives them
  size_t waiting_bytes_ = 0;
  size_t unresolved_ = 0;  // sends that wait for a MAC
  bool has_pkey_index_ = false;
  bool used_ = false;
  Lifeline lifeline_;
};

// An open /dev/infiniband/issmN, which tells the subnet that a manager runs on the port.
class ManagerFile final : public DeviceFile {
 public:
  explicit ManagerFile(PortServices& port) : port_(port) { announce(true); }
  ~ManagerFile() override { announce(false); }

 private:
  void announce(bool present);

  PortServices& port_;
};

}  // namespace hicain::host::services
