#!/usr/bin/env bash
# Installs what is missing, builds HiCAIN, runs stock RDMA tools between two VMs, and cleans up.
#
# Usage: ./quickstart.sh
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/scripts/common.sh"

case $* in
  -h | --help) usage && exit ;;
  ?*) die "unknown arguments '$*'; this script takes none" ;;
esac

"$PROJECT/build_and_test.sh" --build-only
cd "$PROJECT"
say "Starting a switch and two VMs ..."
PATH=$PROJECT/build/bin:$PATH hicain run --kind vm --nodes 2 -- scripts/demo.sh

cat <<END

It works, and the lab has been stopped. To start one that stays:

  export PATH=$(printf %q "$PROJECT/build/bin"):\$PATH
  hicain up
  hicain exec node1 -- ibv_devinfo
  hicain shell node2
  hicain-cli stats
  hicain-cli capture -w lab.pcapng
  hicain down

\`hicain bench\` compares HiCAIN with Soft-RoCE. README.md lists the manual's pages.
END
