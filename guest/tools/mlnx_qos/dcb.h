// An interface's IEEE DCB settings, through the kernel's netlink interface. Failures are exceptions.
#pragma once

#include <linux/dcbnl.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct nl_msg;
struct nl_sock;

namespace hicain::dcb {

inline constexpr unsigned kClasses = IEEE_8021QAZ_MAX_TCS;  // also of priorities and buffers
inline constexpr unsigned kDscps = 64;
inline constexpr double kKbpsInGbps = 1e6;

struct Settings {
  uint8_t dcbx = 0;
  ieee_pfc pfc{};
  ieee_ets ets{};
  ieee_maxrate max_rates{};
  dcbnl_buffer buffers{};
  // DSCP is trusted while it has any.
  std::vector<dcb_app> dscp_entries;
};

class Interface {
 public:
  explicit Interface(std::string name);

  Settings read();
  void set_dcbx(uint8_t mode);
  void set(const ieee_pfc& pfc);
  void set(const ieee_ets& ets);
  void set(const ieee_maxrate& rates);
  void set(const dcbnl_buffer& buffers);
  void add(std::span<const dcb_app> entries);
  void remove(std::span<const dcb_app> entries);

 private:
  using Message = std::unique_ptr<nl_msg, void (*)(nl_msg*)>;

  [[nodiscard]] Message request(dcbnl_commands command) const;
  // `deed` completes "cannot ..." in the error.
  Message exchange(const Message& message, const char* deed);
  void change(const Message& message, dcbnl_attrs verdict, const char* deed);
  template <typename Value>
  void set_ieee(ieee_attrs type, const Value& value, const char* deed);
  void change_entries(dcbnl_commands command, std::span<const dcb_app> entries, const char* deed);
  [[noreturn]] void fail(const char* deed, int error) const;

  std::string name_;
  std::unique_ptr<nl_sock, void (*)(nl_sock*)> socket_;
};

}  // namespace hicain::dcb
