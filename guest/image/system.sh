# shellcheck shell=bash disable=SC2034,SC2154 # Variables are shared with the scripts that source this.
# A system is the Debian root with one kernel, as a folder and as a disk. It holds nothing of this project,
# whose guest code is compiled in a workspace cloned from it.
# shellcheck source=guest/image/kernel.sh
source "$(dirname "${BASH_SOURCE[0]}")/kernel.sh"

ROOT_DISK_SIZE=4G
GUEST_SOURCES=(VERSION abi examples guest/kernel guest/provider)

# parse_image_options ARG... sets $kernel and $build_dir, and leaves the other words in $words.
parse_image_options() {
  kernel=$DEFAULT_KERNEL build_dir=$PROJECT/build words=()
  while (($# > 0)); do
    case $1 in
      --kernel=* | --build-dir=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
      --kernel) kernel=$(parse_kernel "${2:-}") && shift 2 || exit ;;
      --build-dir)
        [[ ${2:-} ]] || die "--build-dir needs a folder"
        build_dir=$(realpath -m "$2") && shift 2
        ;;
      -h | --help) usage && exit ;;
      --) words+=("${@:2}") && break ;;
      *) words+=("$1") && shift ;;
    esac
  done
}

assemble_system() {
  cp -al --remove-destination "$1/files/." tree/
  ln "$1"/{vmlinuz,kernel-release} .
  depmod --basedir tree "$(<kernel-release)"
  # Lazy initialisation would keep every fresh guest busy in the background.
  as_root mke2fs -q -t ext4 -L hicain -m 0 -E lazy_itable_init=0,lazy_journal_init=0 -d tree \
    root.img "$ROOT_DISK_SIZE"
  chmod a-w root.img
}

build_system() {
  local from
  clone_root tree
  from=$(kernel_folder "$kernel")
  logged "Writing the root disk" assemble_system "$from"
}

system_key() { key_of "$(root_key)" "$(kernel_key "$kernel")" "$ROOT_DISK_SIZE" "$(declare -f assemble_system)"; }

system_folder() { cached system 4 "$(system_key)" build_system; }

# guest_sources lists the guest's source files, without whatever `make` has left among them.
guest_sources() (
  local path
  cd "$PROJECT"
  for path in "${GUEST_SOURCES[@]}"; do
    [[ ! -e $path ]] || find "$path" \( -name build -o -name '.*' \) -prune -o -type f \
      ! -regex '.*\(\.\(o\|ko\|so\|d\|mod\|mod\.c\|symvers\|order\)\)' \
      \( ! -executable -o -name '*.sh' -o -name '*.py' \) -print
  done | sort
)

clone_system() { cp -al "$system/tree" tree; }

# Only changed files get a new time, so make rebuilds little even when checkouts take turns.
update_sources_and_run() {
  guest_sources >sources.new
  if [[ ! -e sources || $(comm -23 sources sources.new) ]]; then rm -rf tree/work; fi
  mv sources.new sources
  rsync --checksum --executability --files-from=sources "$PROJECT/" tree/work/
  "$@"
}

# in_guest_workspace COMMAND... runs a command in the workspace of $system, where `in_system` works.
in_guest_workspace() {
  release=$(<"$system/kernel-release")
  in_workspace guest-objects 4 "$(key_of "$system" "$release")" clone_system \
    update_sources_and_run "$@"
}

in_system() { in_root tree "KDIR=/lib/modules/$release/build" "$@"; }
