# Incast: eight nodes write to a ninth, whose port can take what one of them sends.
#
#   hicain sim incast.yaml --no-pfc --no-ecn   The buffer overflows. Each loss makes a sender go back.
#   hicain sim incast.yaml --no-ecn            PFC loses nothing, but keeps megabytes in the queue.
#   hicain sim incast.yaml                     DCQCN slows the senders, and the queue stays short.
#
# The settings are those of the DCQCN paper. --nodes 20 gives its 19 to 1.
nodes: 9
rate: 40G
buffer: 6.27MB  # What headroom leaves of 12 MB.
pfc: [3]
ecn: {threshold: 5KB, max_threshold: 200KB, probability: 1%}
dcqcn: paper

traffic:
  - {pattern: incast, to: node1, duration: 200ms}
sim:
  warmup: 100ms
