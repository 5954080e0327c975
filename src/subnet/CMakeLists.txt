hicain_layer(subnet USES base wire)
