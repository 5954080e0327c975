"""Compiles the C programs in tests/e2e/guest for VMs, with the guests' own compiler, or for host nodes."""
import hashlib
import io
import os
import tarfile

from harness.jobs import BUILD, PROJECT, Job

SOURCES = PROJECT / "tests/e2e/guest"
COMPILE = """
folder=$(mktemp -d) && trap 'rm -rf "$folder"' EXIT && cd "$folder" && tar x &&
gcc -O2 -Wall -Wextra -Werror -pthread -o program "$@" -libverbs -lrdmacm && cat program
"""


def compile_for(kind, *sources, flags=()):
    """Returns the program's path. The sources may include any header beside them."""
    files = [SOURCES / source for source in sources] + sorted(SOURCES.glob("*.h"))
    recipe = " ".join([COMPILE, *flags]).encode()
    digest = hashlib.sha256(recipe + b"\0".join(file.read_bytes() for file in files))
    program = BUILD / f"{kind}-tests" / f"{files[0].stem}-{digest.hexdigest()[:16]}"
    if not program.exists():
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for file in files:
                entry = tarfile.TarInfo(file.name)
                entry.size = file.stat().st_size
                tar.addfile(entry, io.BytesIO(file.read_bytes()))
        root = [PROJECT / "guest/image/in-build-root.sh", "--"] if kind == "vm" else []
        compiler = Job([*root, "sh", "-c", COMPILE, "sh", *flags, *sources], input=archive.getvalue())
        compiler.wait(timeout=1800)
        program.parent.mkdir(exist_ok=True)
        draft = program.with_suffix(f".{os.getpid()}")
        draft.write_bytes(compiler.stdout_bytes)
        draft.chmod(0o755)
        draft.rename(program)
    return program
