# Two leaves with two nodes each, and two parallel cables from each leaf to the spine.
link: infiniband
nodes: 4
switches: [leaf1, leaf2, spine]
links:
  - node1-2 -- leaf1
  - node3-4 -- leaf2
  - {from: leaf1-2, to: spine, count: 2}
