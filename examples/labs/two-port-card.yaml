# Each node has a card whose port 1 is InfiniBand (ib0, two LIDs) and whose port 2 is Ethernet (eth2).
nodes:
  node1-2:
    ports: [infiniband, ethernet]
subnet:
  lmc: 1
