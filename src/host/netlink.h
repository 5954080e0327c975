// An RDMA netlink socket, through which libibverbs finds devices and iproute2's `rdma` shows them.
#pragma once

#include "host/file.h"

namespace hicain::host {

class Node;

std::unique_ptr<File> open_netlink(Node& node);

}  // namespace hicain::host
