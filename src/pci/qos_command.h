// Translates between struct hicain_cmd_qos and the adapter's own settings.
#pragma once

#include <optional>

#include "hicain/qos.h"
#include "nic/shaper.h"

namespace hicain::pci {

hicain_cmd_qos describe_qos(const nic::Shaper& shaper);
// Nothing if a value that counts is out of range.
std::optional<nic::Choices> read_choices(const hicain_cmd_qos& command);

}  // namespace hicain::pci
