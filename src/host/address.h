// Address vectors, in the form of verbs commands and in the adapter's.
#pragma once

#include <rdma/ib_user_verbs.h>

#include "hicain/verbs.h"

namespace hicain::host {

hicain_address address_of(const ib_uverbs_qp_dest& destination);
ib_uverbs_qp_dest destination_of(const hicain_address& address);

}  // namespace hicain::host
