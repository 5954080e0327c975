#!/usr/bin/python3
"""Runs clang-tidy on source files, skipping those that passed before with the same inputs."""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compile_flags import PROJECT, all_flags

TIDY = "clang-tidy-19"
BATCH_SIZE = 12
SKIP_UNUSED_TEMPLATES = ["-fdelayed-template-parsing", "-Wno-delayed-template-parsing-in-cxx20"]
FORGET_AFTER_SECONDS = 30 * 24 * 3600
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)', re.MULTILINE)
ERROR = re.compile(r"^(.+?):\d+:\d+: error:", re.MULTILINE)


def project_inputs(source: Path, flags: list[str]) -> set[Path]:
    """The file and every header of ours that it may include. The system's folders are given by -isystem."""
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    found, pending = {source}, [source]
    while pending:
        file = pending.pop()
        for name in INCLUDE.findall(file.read_text()):
            candidates = [folder / name for folder in (file.parent, *folders)]
            headers = {path.resolve() for path in candidates if path.is_file()}
            pending += headers - found
            found |= headers
    return found


def inputs_digest(source: Path, flags: list[str], version: str) -> str:
    """Covers the code, the flags and the checks, but not where the project is checked out."""
    digest = hashlib.sha256(f"{version} {flags} {source}".replace(str(PROJECT), "").encode())
    checks = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(PROJECT)]
    for path in sorted(project_inputs(source, flags)) + [path for path in checks if path.exists()]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def batches_of(sources: list[Path], flags: dict[Path, list[str]]) -> list[list[Path]]:
    """Most of the time goes on library headers, which neighbours share when they are checked as one unit."""
    groups = defaultdict(list)
    for source in sources:
        groups[(source.parent, *flags[source])].append(source)
    return [group[at:at + BATCH_SIZE] for group in groups.values() for at in range(0, len(group), BATCH_SIZE)]


def passes(batch: list[Path], flags: list[str], records: dict[Path, Path]) -> bool:
    """Files of a batch may clash over a private name, so a file fails only when it fails alone."""
    *included, last = batch
    result = subprocess.run([TIDY, "--quiet", str(last), "--", *flags, *SKIP_UNUSED_TEMPLATES,
                             *(f"-include{source}" for source in included)], capture_output=True, text=True)
    if result.returncode == 0:
        for source in batch:
            records[source].touch()
        return True
    if not included:
        print(result.stdout or result.stderr, flush=True)
        return False
    blamed = {Path(name) for name in ERROR.findall(result.stdout)}
    parts = [[source for source in batch if (source in blamed) == side] for side in (True, False)]
    if not all(parts):
        parts = [[source] for source in batch]
    return all([passes(part, flags, records) for part in parts])


def forget_old_records(cache: Path) -> None:
    for record in cache.iterdir():
        if record.stat().st_mtime < time.time() - FORGET_AFTER_SECONDS:
            record.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a CMake build folder with the tests")
    parser.add_argument("--system", type=Path, required=True, help="the guest's system, in the cache")
    parser.add_argument("--qemu-tree", type=Path, required=True, help="the compiled QEMU tree, in the cache")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are recorded")
    parser.add_argument("sources", type=lambda text: Path(text).resolve(), nargs="+")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    forget_old_records(options.cache)

    flags = all_flags(options.build.resolve(), options.system, options.qemu_tree)
    unbuilt = [source for source in options.sources if source not in flags]
    for source in unbuilt:
        print(f"{source}: no CMake target compiles this file")

    sources = [source for source in options.sources if source in flags]
    version = subprocess.check_output([TIDY, "--version"], text=True)
    records = {source: options.cache / inputs_digest(source, flags[source], version) for source in sources}
    passed = {source for source in sources if records[source].exists()}
    for source in passed:
        records[source].touch()
    batches = batches_of([source for source in sources if source not in passed], flags)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda batch: passes(batch, flags[batch[0]], records), batches))
    return 0 if all(results) and not unbuilt else 1


if __name__ == "__main__":
    sys.exit(main())
