hicain_layer(switch USES base subnet wire)
