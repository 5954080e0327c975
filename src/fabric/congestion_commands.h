// The management commands for rates and lossless Ethernet.
#pragma once

#include "fabric/api_call.h"

namespace hicain::fabric {

enum class Topic : uint8_t { kLine, kPfc, kEcn, kQos, kEts };

// The request's other fields are what a lab file has under the topic's key. All its ports change, or none.
json set_topic(Call& call, Topic topic);
json show_topic(Call& call, Topic topic);

json set_buffer(Call& call);
json show_buffer(Call& call);
json set_dcqcn(Call& call);
json show_dcqcn(Call& call);

}  // namespace hicain::fabric
