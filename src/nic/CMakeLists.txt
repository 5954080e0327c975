hicain_layer(nic USES abi wire base subnet)
