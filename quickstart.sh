#!/usr/bin/env bash
# Installs what is missing, builds HiCAIN, runs stock RDMA tools between two nodes, and cleans up.
#
# Usage: ./quickstart.sh [--kind host|vm]
#
# Host nodes, the default, are plain processes. VMs need QEMU and a guest image, which take minutes to build.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/scripts/common.sh"

compile_for_hosts() {
  # A full build that is there already is kept as it is.
  grep -qsx 'HICAIN_QUICK:BOOL=OFF' build/CMakeCache.txt || cmake --preset quick
  cmake --build build --parallel "$(nproc)" --target hicain hicain-vswitchd hicain-preload
}

build_for_hosts() {
  scripts/preflight.sh host
  scripts/install-packages.sh build host
  logged "Compiling HiCAIN" compile_for_hosts
}

words=$*
case ${words,,} in
  -h | --help) usage && exit ;;
  '' | --kind[\ =]host) kind=host option='' peer='TCP on loopback' ;;
  --kind[\ =]vm) kind=vm option=' --kind vm' peer=Soft-RoCE ;;
  *) die "unknown arguments '$*'; use --kind host or --kind vm" ;;
esac

cd "$PROJECT"
if [[ $kind == vm ]]; then ./build_and_test.sh --build-only; else build_for_hosts; fi
say "Starting a switch and two $kind nodes ..."
PATH=$PROJECT/build/bin:$PATH hicain run --kind "$kind" --nodes 2 -- scripts/demo.sh

cat <<END

It works, and the lab has been stopped. To start one that stays:

  export PATH=$(printf %q "$PROJECT/build/bin"):\$PATH
  hicain up$option
  hicain exec node1 -- ibv_devinfo
  hicain shell node2
  hicain-cli stats
  hicain-cli capture -w lab.pcapng
  hicain down

\`hicain bench$option\` compares HiCAIN with $peer. README.md lists the manual's pages.
END
