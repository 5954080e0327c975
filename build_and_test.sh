#!/usr/bin/env bash
# Installs what is missing, builds HiCAIN into build/, and runs every check and test.
#
# Usage: ./build_and_test.sh [--build-only]
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/scripts/common.sh"

build_preset() {
  cmake --preset "$1"
  cmake --build --preset "$1" --parallel "$(nproc)"
}

compile() {
  logged "Compiling HiCAIN" build_preset release
  qemu/build.sh build
}

build() {
  scripts/preflight.sh
  scripts/install-packages.sh "$@"
  # shellcheck disable=SC2260
  # Fetching and unpacking leave cores idle, so they go beside the compiler. Nothing flows through these pipes:
  # unlike background jobs, a pipeline's commands all stop at Ctrl-C.
  guest/image/in-build-root.sh -- true >&2 | qemu/build.sh --print-tree >/dev/null | compile
  guest/image/build.sh --build-dir build >/dev/null
  say "The programs are in $PROJECT/build/bin."
}

check() {
  scripts/lint.sh
  logged "Compiling the unit tests with sanitizers" build_preset sanitize
  ctest --preset sanitize --parallel "$(nproc)" --no-tests=error --progress
  /usr/bin/python3 -m pytest tests/e2e
  say "All checks and tests passed in $SECONDS s."
}

case $* in
  -h | --help) usage ;;
  --build-only) cd "$PROJECT" && build build host vm ;;
  '')
    cd "$PROJECT"
    build build host vm test
    check
    ;;
  *) die "unknown arguments '$*'; the only option is --build-only" ;;
esac
