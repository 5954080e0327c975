# A ring all-reduce over a fat tree of 1,024 nodes and 320 switches. Each node sends twice its buffer to the
# next, a 1,024th at a time, and each piece waits for the one before it to arrive.
#
#   hicain sim fat-tree.yaml               The pieces are so small that the longest path sets the pace.
#   hicain sim fat-tree.yaml --rate 400G   So four times the rate is far from four times as fast.
#   hicain sim fat-tree.yaml --nodes 128   Fewer and larger pieces come closer to the port's rate.
#
# With `shuffle: true` the ring ignores the cabling, and most of its flows cross the core.
fat_tree: {k: 16}
rate: 100G
pfc: [3]
ecn: true

traffic:
  - {pattern: ring-all-reduce, size: 16MiB}
