# Two machines, two cables and no switch. Each cable is a subnet of its own, whose ports stay in INIT
# until opensm runs on one of them:
#   hicain exec node1 -- opensm --daemon
link: infiniband
nodes:
  node1-2: {ports: 2}
links:
  - node1:1 -- node2:1
  - node1:2 -- node2:2
