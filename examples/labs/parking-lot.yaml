# The parking lot: four nodes write to node5. One shares its switch, and three come in over two uplinks.
#
#   hicain sim parking-lot.yaml --no-ecn   PFC pauses ports and not flows, so it shares node5's port among the
#                                          ports that feed it. node4 has one to itself, and gets more.
#   hicain sim parking-lot.yaml            DCQCN slows each flow, and all four get the same.
#
# The seed decides which uplink each flow takes. Where all three take the same, node4 gets half the port.
# The fabric and the settings are those of the DCQCN paper.
nodes: 5
switches: [tor1, tor2, tor3, tor4, leaf1, leaf2, leaf3, leaf4, spine1, spine2]
links:
  - tor1-2 -- leaf1-2
  - tor3-4 -- leaf3-4
  - leaf1-4 -- spine1-2
  - node1 -- tor1
  - node2 -- tor2
  - node3 -- tor3
  - node4-5 -- tor4
rate: 40G
buffer: 6.27MB  # What headroom leaves of 12 MB.
pfc: [3]
ecn: {threshold: 5KB, max_threshold: 200KB, probability: 1%}
dcqcn: paper

traffic:
  - {pattern: incast, from: node1-4, to: node5, message: 4MB, duration: 200ms}
sim:
  warmup: 100ms
