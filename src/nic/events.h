// What kind of object an event is about.
#pragma once

#include <cstdint>

#include "hicain/verbs.h"

namespace hicain::nic {

enum class Subject : uint8_t { kCq, kQp, kSrq, kPort };

constexpr Subject subject_of(uint32_t type) {
  switch (type) {
    case HICAIN_EVENT_CQ_ERR:
    case HICAIN_EVENT_COMPLETION: return Subject::kCq;
    case HICAIN_EVENT_SRQ_ERR:
    case HICAIN_EVENT_SRQ_LIMIT_REACHED: return Subject::kSrq;
    case HICAIN_EVENT_PORT_ACTIVE:
    case HICAIN_EVENT_PORT_ERR:
    case HICAIN_EVENT_LID_CHANGE:
    case HICAIN_EVENT_PKEY_CHANGE:
    case HICAIN_EVENT_SM_CHANGE:
    case HICAIN_EVENT_CLIENT_REREGISTER:
    case HICAIN_EVENT_GID_CHANGE: return Subject::kPort;
    default: return Subject::kQp;
  }
}

}  // namespace hicain::nic
