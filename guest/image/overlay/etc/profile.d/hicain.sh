# shellcheck shell=sh
# Where the provider's Makefile finds the source of this guest's rdma-core.
export RDMA_CORE_SRC=/usr/src/rdma-core
