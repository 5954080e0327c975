hicain_layer(switch USES base wire)
