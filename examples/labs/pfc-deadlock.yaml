# A PFC deadlock: five switches in a ring, and each node writes to the node two switches on. Every cable of the
# ring then carries two flows, so each switch pauses the one before it. The pauses close the circle, and no
# queue can drain until the next one has.
#
#   hicain sim pfc-deadlock.yaml                  Nothing moves again. The report names the five ports.
#   hicain sim pfc-deadlock.yaml --watchdog 2ms   A queue that is paused for 2 ms drops its frames. The writes
#                                                 finish, at the price of losses and timeouts.
#   hicain sim pfc-deadlock.yaml --link ib        The subnet manager's up/down routes have no such circle.
nodes: 5
switches: 5
links:
  - switch1 -- switch2
  - switch2 -- switch3
  - switch3 -- switch4
  - switch4 -- switch5
  - switch5 -- switch1
  - node1 -- switch1
  - node2 -- switch2
  - node3 -- switch3
  - node4 -- switch4
  - node5 -- switch5
rate: 100G
buffer: 2MB
pfc: [3]
qos: {watchdog: off}

traffic:
  - {from: node1, to: node3, size: 50MB, timeout: 10}
  - {from: node2, to: node4, size: 50MB, timeout: 10}
  - {from: node3, to: node5, size: 50MB, timeout: 10}
  - {from: node4, to: node1, size: 50MB, timeout: 10}
  - {from: node5, to: node2, size: 50MB, timeout: 10}
