# Saved by `config show` before there were host nodes, rates or PFC. Never edit it.
version: 1
link: infiniband
kernel: 6.10
memory: 2G
cpus: 2
nodes:
  node1: {ports: 2}
  node2: {memory: 1536M, adapters: [{ports: 2}, {ports: 1}]}
  node3: {foreign: true, cpus: 1}
  node4-5: {ports: 2}
switches:
  leaf1: {ports: 6}
  leaf2: {ports: 6}
  lan: {ports: 4}
links:
  - node2/0:1 -- leaf1:0
  - leaf1:1 -- leaf2:1
  - leaf1:2 -- leaf2:2
  - node1:1 -- leaf1:5
  - node2/1 -- leaf2:0
  - node1:2 -- lan:0
  - node3 -- lan:1
  - node4:1 -- node5:1
ports:
  leaf2:5: {mode: ethernet, down: true}
  lan:0: {mode: ethernet}
  lan:1: {mode: ethernet, faults: {drop: 0.1%, corrupt: 1%, duplicate: 2%, reorder: 3%, delay: 1234567800ns, seed: 9}}
  lan:2: {mode: ethernet}
  lan:3: {mode: ethernet}
  wire1:0: {mode: ethernet}
  wire1:1: {mode: ethernet}
subnet:
  manager: false
  lmc: 2
  mtu: 4096
  partitions:
    - {pkey: 0x0010, full: [node1], limited: [node2, node3, node4, node5]}
  lft:
    - {switch: leaf1, dlid: 7, port: none}
    - {switch: leaf2, dlid: 32768, port: 1}
