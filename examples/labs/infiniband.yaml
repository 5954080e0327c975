# Four nodes on one InfiniBand switch. The built-in subnet manager gives node K the LID K.
link: infiniband
nodes: 4
