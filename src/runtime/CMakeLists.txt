hicain_layer(runtime USES base)
