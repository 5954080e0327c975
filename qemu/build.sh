#!/usr/bin/env bash
# Builds QEMU with the hicain-vnic device, as BUILD_DIR/bin/qemu-system-x86_64.
#
# Usage: qemu/build.sh [BUILD_DIR | --print-tree]
#
# --print-tree only prints the folder of the configured source tree.
# The source is Debian's. HICAIN_QEMU_SOURCE may name an unpacked QEMU source tree to use instead.
# shellcheck source=scripts/debian.sh
source "$(dirname "$0")/../scripts/debian.sh"

SERIES=11.1
PROGRAM=qemu-system-x86_64
SHIM=(qemu/hicain-vnic.c abi/hicain/engine.h abi/hicain/device.h)
FIRMWARE=(seabios/{bios-256k,vgabios-stdvga}.bin qemu/{kvmvapic,linuxboot_dma,multiboot_dma,pvh}.bin
  qemu/efi-{e1000,e1000e,virtio}.rom)

# Backports keeps only its latest QEMU, so the series that the shim was written for will leave it one day.
choose_version() {
  local versions version
  versions=$(source_versions qemu)
  if ! version=$(grep -F ":$SERIES." <<<"$versions" | tail -n 1); then
    version=$(tail -n 1 <<<"$versions")
    say "Debian no longer has QEMU $SERIES; trying $version. If the device does not compile with it, unpack"
    say "a QEMU $SERIES release and set HICAIN_QEMU_SOURCE to its folder."
  fi
  printf '%s\n' "$version"
}

# Debian strips the firmware and the Python build tools from QEMU's source, and packages them apart.
fetch() {
  if [[ $own_source ]]; then cp -a "$own_source" src; else unpack_source src "qemu=$1"; fi
  unpack_packages tools meson python3-pycotap python3-qemu-qmp
  unpack_packages firmware seabios ipxe-qemu qemu-system-data
}

with_tools() { PYTHONPATH=$tree/tools/usr/lib/python3/dist-packages PATH=$tree/tools/usr/bin:$PATH "$@"; }

configure() {
  local options
  mapfile -t options <"$PROJECT/qemu/configure.options"
  cp "$PROJECT/qemu/devices.mak" src/configs/devices/x86_64-softmmu/hicain.mak
  mkdir build src/hw/net/hicain
  touch src/hw/net/hicain-vnic.c
  echo "system_ss.add(when: 'CONFIG_PCI', if_true: files('hicain-vnic.c'))" >>src/hw/net/meson.build
  cd build
  with_tools ../src/configure "${options[@]}"
}

set_up_tree() {
  local version=
  need_debian_lists
  [[ $own_source ]] || version=$(choose_version)
  logged "Fetching QEMU ${own_source:-$version}" fetch "$version"
  logged "Configuring QEMU" configure
}

# compile OUTPUT_DIR runs in the compiled tree.
compile() {
  local file title="Compiling QEMU (a few minutes, once)"
  [[ ! -e build/$PROGRAM ]] || title="Compiling the device into QEMU"
  for file in "${SHIM[@]}"; do
    [[ ! -e $PROJECT/$file ]] || cp "$PROJECT/$file" "src/hw/net/${file#*/}"
  done
  logged "$title" with_tools ninja -C build -j"$(nproc)" "$PROGRAM"
  mkdir -p "$1"/{bin,share/qemu}
  strip -o "$1/bin/$PROGRAM" "build/$PROGRAM"
  for file in "${FIRMWARE[@]}"; do cp "firmware/usr/share/$file" "$1/share/qemu"; done
}

in_tree() { in_workspace qemu-tree 2 "${tree##*/}" set_up_tree "$@"; }

build_program() { in_tree compile "$PWD"; }

case ${1:-} in
  -h | --help) usage && exit ;;
  --print-tree) ;;
  -*) die "unknown option $1; see --help" ;;
esac
build_dir=${1:-$PROJECT/build}
own_source=${HICAIN_QEMU_SOURCE:+$(realpath -m "$HICAIN_QEMU_SOURCE")}
[[ ! $own_source || -f $own_source/qemu-options.hx ]] ||
  die "HICAIN_QEMU_SOURCE must name an unpacked QEMU source tree, and $own_source is not one"

# The compiler stands for the system's libraries, against which the tree is linked.
tree=$CACHE/qemu-tree/$(key_of "$(declare -f fetch configure)" "$SERIES" "$own_source" "$(cc -dumpfullversion)" \
  "$(digest_project qemu/devices.mak qemu/configure.options)")
if [[ ${1:-} == --print-tree ]]; then
  in_tree pwd
  exit
fi

key=$(key_of "${tree##*/}" "$(declare -f compile)" "${FIRMWARE[@]}" "$(digest_project "${SHIM[@]}")")
built=$(cached qemu 4 "$key" build_program)

# A copy, since the device finds the engine library beside the program. rsync replaces files by rename,
# which leaves running VMs alone.
mkdir -p "$build_dir"
rsync --recursive --checksum --executability "$built/" "$(realpath "$build_dir")/"
