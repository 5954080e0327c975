#include "pci/qos_command.h"

#include <algorithm>

namespace hicain::pci {
namespace {

static_assert(HICAIN_PRIORITIES == kPriorities && HICAIN_DSCPS == kDscps &&
              HICAIN_LOWEST_MAX_RATE == kMinRate &&
              HICAIN_MAX_RECEIVE_BUFFER == nic::ReceiveBuffers::kMaxSize);

bool is_valid(const nic::Choices& choices) {
  const auto are_indexes = [](const auto& values) { return std::ranges::max(values) < kPriorities; };
  const auto is_too_low = [](BitRate rate) { return rate != 0 && rate < kMinRate; };
  const Ets ets = choices.ets.value_or(Ets{});
  for (size_t index = 0; index < HICAIN_DCQCN_COUNT; ++index) {
    const DcqcnParameter& limits = kDcqcnParameters[index];
    const uint32_t value = choices.dcqcn[index].value_or(limits.least);
    if (value < limits.least || value > limits.most) return false;
  }
  return are_indexes(choices.classifier.value_or(Classifier{}).priority_of_dscp) &&
         are_indexes(ets.class_of) && std::ranges::max(ets.weight) <= HICAIN_MAX_WEIGHT &&
         are_indexes(choices.buffers.buffer_of) &&
         std::ranges::max(choices.buffers.size) <= HICAIN_MAX_RECEIVE_BUFFER &&
         std::ranges::none_of(choices.max_rate, is_too_low);
}

}  // namespace

hicain_cmd_qos describe_qos(const nic::Shaper& shaper) {
  const Qos& qos = shaper.qos();
  const nic::Choices& choices = shaper.choices();
  hicain_cmd_qos command{.pfc = qos.pfc, .trusts_dscp = qos.classifier.trust == Trust::kDscp};
  std::ranges::copy(qos.classifier.priority_of_dscp, std::begin(command.priority_of_dscp));
  std::ranges::copy(qos.ets.class_of, std::begin(command.class_of));
  std::ranges::copy(qos.ets.weight, std::begin(command.weights));
  std::ranges::copy(choices.max_rate, std::begin(command.max_rates));
  std::ranges::copy(choices.buffers.buffer_of, std::begin(command.buffer_of));
  std::ranges::copy(choices.buffers.size, std::begin(command.buffer_sizes));
  std::ranges::copy(shaper.dcqcn(), std::begin(command.dcqcn));

  if (choices.classifier) command.own_parts |= HICAIN_QOS_CLASSIFIER;
  if (choices.pfc) command.own_parts |= HICAIN_QOS_PFC;
  if (choices.ets) command.own_parts |= HICAIN_QOS_ETS;
  for (size_t index = 0; index < HICAIN_DCQCN_COUNT; ++index) {
    if (choices.dcqcn[index]) command.own_dcqcn |= 1U << index;
  }
  return command;
}

std::optional<nic::Choices> read_choices(const hicain_cmd_qos& command) {
  nic::Choices choices{.buffers = {.buffer_of = std::to_array(command.buffer_of),
                                   .size = std::to_array(command.buffer_sizes)}};
  std::ranges::copy(command.max_rates, choices.max_rate.begin());
  if ((command.own_parts & HICAIN_QOS_CLASSIFIER) != 0) {
    choices.classifier = {.trust = command.trusts_dscp != 0 ? Trust::kDscp : Trust::kPcp,
                          .priority_of_dscp = std::to_array(command.priority_of_dscp)};
  }
  if ((command.own_parts & HICAIN_QOS_PFC) != 0) choices.pfc = command.pfc;
  if ((command.own_parts & HICAIN_QOS_ETS) != 0) {
    choices.ets = {.class_of = std::to_array(command.class_of), .weight = std::to_array(command.weights)};
  }
  for (size_t index = 0; index < HICAIN_DCQCN_COUNT; ++index) {
    if ((command.own_dcqcn >> index & 1) != 0) choices.dcqcn[index] = command.dcqcn[index];
  }
  return is_valid(choices) ? std::optional(choices) : std::nullopt;
}

}  // namespace hicain::pci
