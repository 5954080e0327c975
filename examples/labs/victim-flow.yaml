# The victim flow: node6 writes to node7, while node1-4 crowd node5. The victim never comes near node5's
# switch, but it leaves its own by the same two uplinks as the others.
#
#   hicain sim victim-flow.yaml --no-ecn   Pauses spread from node5's switch back to those uplinks, and stop
#                                          the victim along with the flows that they are meant for.
#   hicain sim victim-flow.yaml            DCQCN slows only the four, and the victim gets what they leave.
#
# With the last entry of `traffic`, two more nodes join the incast far from the victim. Under PFC alone it
# loses more still. The seed decides which uplink each flow takes.
# The fabric and the settings are those of the DCQCN paper.
nodes: 9
switches: [tor1, tor2, tor3, tor4, leaf1, leaf2, leaf3, leaf4, spine1, spine2]
links:
  - tor1-2 -- leaf1-2
  - tor3-4 -- leaf3-4
  - leaf1-4 -- spine1-2
  - node1-4 -- tor1
  - node5 -- tor4
  - node6 -- tor1
  - node7 -- tor2
  - node8-9 -- tor3
rate: 40G
buffer: 6.27MB  # What headroom leaves of 12 MB.
pfc: [3]
ecn: {threshold: 5KB, max_threshold: 200KB, probability: 1%}
dcqcn: paper

sim:
  warmup: 100ms
traffic:
  - {name: victim, from: node6, to: node7, duration: 200ms}
  - {name: incast, from: node1-4, to: node5, duration: 200ms}
# - {name: two more, from: node8-9, to: node5, duration: 200ms}
