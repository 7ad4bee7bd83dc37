"""Checks that includes keep to the rooms of src/, and that each source file compiles alone.

usage: includes.py [--no-compile] [FILE.cpp...]    (from the root; by default, all of src/)

The build joins each folder into one translation unit, which hides a missing include. A file that
has passed is compiled again only once it, or a header of ours that it reaches, has changed.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

# A room may include only itself and those before it.
ROOM_ORDER = (
    "core os format net config pgwire sources sinks journal state transform copy engine status "
    "verify tools api cli"
)
ROOMS = ROOM_ORDER.split()
POSTGRES_CLIENTS = (
    "pgwire/",
    "sources/postgres/",
    "sinks/postgres/",
    "state/state_table.",
    "state/state_store.",
)
POSTGRES_HEADERS = ("pgwire/", "libpq", "postgresql/")

SOURCE = Path("src")
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([^>"]+)[>"]', re.M)
COMPILER = ["g++", "-std=c++20", "-Isrc", "-isystem/usr/include/postgresql"]
COMPILER += ["-isystem/usr/include/hiredis", "-isystem/usr/include/lua5.4"]
COMPILER += ["-isystem/usr/include/libmongoc-1.0", "-isystem/usr/include/libbson-1.0"]
COMPILER += ["-isystembuild/release/include"]
COMPILER += ['-DTIDEMARK_VERSION="0"', "-DFMT_SHARED", "-DSPDLOG_COMPILED_LIB"]
COMPILER += ["-DSPDLOG_FMT_EXTERNAL", "-DTOML_HEADER_ONLY=0"]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tidemark/includes"
JSON = "nlohmann/json.hpp"


@cache
def includes(path: Path) -> list[tuple[int, str, bool]]:
    """Each with its line, and whether it is in quotes."""
    text = path.read_text()
    return [
        (text.count("\n", 0, found.start()) + 1, found[2], found[1] == '"')
        for found in INCLUDE.finditer(text)
    ]


def broken_rules(name: str, header: str, is_quoted: bool) -> Iterator[str]:
    room, other = name.split("/")[0], header.split("/")[0]
    if is_quoted and (other not in ROOMS or ".." in header.split("/")):
        yield "name it by its path from src/"
    elif other in ROOMS and ROOMS.index(other) > ROOMS.index(room):
        yield f"{room} may not depend on {other}, which comes after it"
    if header.startswith(POSTGRES_HEADERS) and not name.startswith(POSTGRES_CLIENTS):
        yield "only the PostgreSQL source, sink and state table may speak to PostgreSQL"
    if header.startswith("mariadb/") and not name.startswith("sources/mysql/"):
        yield "only the MySQL source may speak to MySQL"
    if header.startswith(("sources/postgres/", "sources/mysql/")) and room != "sources":
        yield "outside sources, a source is known only by sources/source.h"


def misplaced_includes() -> Iterator[str]:
    for path in sorted(SOURCE.rglob("*")):
        if not path.name.endswith((".h", ".cpp", ".cpp.in")):
            continue
        name = path.relative_to(SOURCE).as_posix()
        if name.split("/")[0] not in ROOMS:
            yield f"{path}: is in no room; add its folder to {sys.argv[0]}"
            continue
        for line, header, is_quoted in includes(path):
            for rule in broken_rules(name, header, is_quoted):
                yield f"{path}:{line}: includes {header}: {rule}"


@cache
def reached(path: Path) -> tuple[list[Path], set[str]]:
    """The file with our headers that it reaches, and the other headers that those include."""
    ours, others = [path], set()
    for file in ours:
        for _, header, _ in includes(file):
            if not (SOURCE / header).is_file():
                others.add(header)
            elif SOURCE / header not in ours:
                ours.append(SOURCE / header)
    return ours, others


def receipt(path: Path, compiler: bytes) -> Path:
    digest = hashlib.sha256(compiler)
    for file in reached(path)[0]:
        digest.update(hashlib.sha256(bytes(file) + b"\0" + file.read_bytes()).digest())
    return PASSED / digest.hexdigest()


def precompile(with_json: bool) -> Path:
    """Most of a file's time goes into the standard library, fmt and the JSON library."""
    files = SOURCE.rglob("*.cpp")
    uses = Counter(header for file in files for header in reached(file)[1])
    headers = [name for name, count in sorted(uses.items()) if count >= 20 and "." not in name]
    headers += ["fmt/core.h"] + [JSON] * with_json
    path = Path("build/includes") / ("json.h" if with_json else "standard.h")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"#include <{header}>\n" for header in headers))
    subprocess.run([*COMPILER, "-x", "c++-header", path, "-o", f"{path}.gch"], check=True)
    return path


def compile_errors(files: list[Path]) -> Iterator[str]:
    version = subprocess.run(["g++", "--version"], check=True, capture_output=True).stdout
    compiler = version + Path(__file__).read_bytes()
    due = {file: mark for file in files if not (mark := receipt(file, compiler)).exists()}
    PASSED.mkdir(parents=True, exist_ok=True)
    # For a file or two, it is quicker to go without.
    kinds = Counter(JSON in reached(file)[1] for file in due)
    headers = {kind: precompile(kind) for kind, count in kinds.items() if count > 2}

    def errors_in(file: Path) -> str:
        header = headers.get(JSON in reached(file)[1])
        options = ["-fsyntax-only", *(["-include", str(header)] if header else [])]
        result = subprocess.run([*COMPILER, *options, file], capture_output=True, text=True)
        if result.returncode != 0:
            return f"{file} does not compile alone:\n{result.stderr}"
        due[file].touch()
        return ""

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        yield from filter(None, pool.map(errors_in, due))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-compile", action="store_true")
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    problems = list(misplaced_includes())
    if not arguments.no_compile:
        problems += compile_errors(arguments.files or sorted(SOURCE.rglob("*.cpp")))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
