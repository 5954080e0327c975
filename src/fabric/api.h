// The commands of the management API, apart from how they arrive.
#pragma once

#include <optional>
#include <string>

#include "fabric/capture.h"
#include "fabric/fabric.h"

namespace hicain::fabric {

struct Answer {
  std::string line;
  // If set, the connection becomes this capture's stream.
  std::optional<CaptureRequest> capture;
};

// `line` may be any bytes. `fds` are the descriptors that came with it.
Answer answer_request(Fabric& fabric, std::string_view line, std::vector<runtime::Fd> fds);

std::string error_line(std::string_view message);

}  // namespace hicain::fabric
