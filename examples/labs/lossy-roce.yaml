# RoCEv2 across two switches whose cable loses frames. node3 has Soft-RoCE instead of our adapter.
nodes:
  node3: {foreign: true}
switches: [near, far]
links:
  - node1 -- near
  - node2-3 -- far
  - near:15 -- far:15
ports:
  near:15:
    faults: {drop: 0.1%, delay: 200us}
