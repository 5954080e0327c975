# The simulator's benchmark: the first half millisecond of an all-reduce so large that every node sends all the
# time. The hops then grow in step with --nodes and --rate. docs/sim.md has the loop that runs it.
fat_tree: {k: 16}
rate: 100G
pfc: [3]
ecn: true

traffic:
  - {pattern: ring-all-reduce, size: 1GiB, duration: 500us}
