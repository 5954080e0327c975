# node1 serves two tenants, which reach it but not each other.
link: infiniband
nodes: 3
subnet:
  partitions:
    - {pkey: 0x7fff, full: node1, limited: node2-3}
    - {pkey: 0x0010, full: [node1, node2]}
    - {pkey: 0x0020, full: [node1, node3]}
