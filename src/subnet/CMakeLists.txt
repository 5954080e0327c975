hicain_layer(subnet USES abi base wire)
