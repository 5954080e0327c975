#!/usr/bin/python3
"""Runs clang-tidy on source files, skipping those that passed before with the same inputs."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
PROJECT = Path(__file__).resolve().parent.parent
FORGET_AFTER_SECONDS = 30 * 24 * 3600
EXAMPLE_FLAGS = ["-std=gnu11", "-Wall", "-Wextra"]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_flags(database: Path) -> dict[Path, list[str]]:
    """Maps each file that CMake compiles to its flags, which precede "-o OBJECT -c SOURCE"."""
    flags = {}
    for entry in json.loads(database.read_text()):
        words = shlex.split(entry["command"])
        flags[Path(entry["file"]).resolve()] = words[1:words.index("-o")]
    return flags


def inputs_digest(source: Path, flags: list[str], version: str) -> str:
    """Covers the file, the project headers that it includes and the checks, but not the checkout's path."""
    rule = output_of("gcc", *flags, "-MM", "-MG", "-nostdinc", "-w", str(source))
    inputs = [Path(word) for word in shlex.split(rule.replace("\\\n", ""))[1:]]
    inputs += [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(PROJECT)]
    digest = hashlib.sha256(f"{version} {flags} {source}".replace(str(PROJECT), "").encode())
    for path in inputs:
        if path.is_file():
            digest.update(path.read_bytes())
    return digest.hexdigest()


def passes(source: Path, flags: list[str], version: str, cache: Path) -> bool:
    record = cache / inputs_digest(source, flags, version)
    if not record.exists():
        result = subprocess.run([TIDY, "--quiet", str(source), "--", *flags], capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
    record.touch()
    return True


def forget_old_records(cache: Path) -> None:
    for record in cache.iterdir():
        if record.stat().st_mtime < time.time() - FORGET_AFTER_SECONDS:
            record.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", type=Path, required=True, help="CMake's compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are recorded")
    parser.add_argument("sources", type=lambda text: Path(text).resolve(), nargs="+")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    forget_old_records(options.cache)

    flags = read_flags(options.database)
    flags.update({source: EXAMPLE_FLAGS for source in PROJECT.glob("examples/**/*.c")})
    unbuilt = [source for source in options.sources if source.suffix == ".cc" and source not in flags]
    for source in unbuilt:
        print(f"{source}: no CMake target compiles this file")

    # Other C files compile only inside the kernel's, QEMU's or rdma-core's build.
    sources = [source for source in options.sources if source in flags]
    version = output_of(TIDY, "--version")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda path: passes(path, flags[path], version, options.cache), sources))
    return 0 if all(results) and not unbuilt else 1


if __name__ == "__main__":
    sys.exit(main())
