// The management commands for InfiniBand's forwarding tables and the built-in manager.
#pragma once

#include "fabric/api_call.h"

namespace hicain::fabric {

json show_lft(Call& call);
json add_route(Call& call);
json delete_route(Call& call);
json release_route(Call& call);

json show_manager(Call& call);
json enable_manager(Call& call);
json disable_manager(Call& call);

}  // namespace hicain::fabric
