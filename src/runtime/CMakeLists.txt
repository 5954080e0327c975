hicain_layer(runtime USES base LIBRARIES fmt::fmt)
