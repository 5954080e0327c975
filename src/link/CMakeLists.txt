hicain_layer(link USES base runtime wire)
