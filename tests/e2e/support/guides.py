"""Follows a page of docs/guides as its reader would, in one shell.

| A fenced block | Is |
|---|---|
| `sh`, with only exports | The reader's addresses. The test must give a value for each |
| Any other `sh` | Run. A command that fails ends the guide |
| `text` | All that the block before it prints to stdout. An ellipsis stands for anything |
| Any other | A file, after "Save this as `NAME`:" or "Add ... to `NAME`:" |
"""

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from harness.waiting import PATIENCE
from support.pipeline import BUILD, INHERITED

GUIDES = Path(__file__).parents[3] / "docs/guides"
BLOCK = re.compile(r"^([^\n]*)\n\n```(\w*)\n(.*?)^```$", re.M | re.S)
EXPORT = re.compile(r"^export (\w+)=\S+\n", re.M)
ROLE = "guide_reader"


def as_owner(db):
    """The database's URL for a role that is no superuser, and has what the guides ask for."""
    if not db.rows("SELECT FROM pg_roles WHERE rolname = %s", ROLE):
        db.sql(f"CREATE ROLE {ROLE} LOGIN REPLICATION")
    db.sql(f"ALTER DATABASE {db.name} OWNER TO {ROLE}")
    return db.server.url(db.name, ROLE)


def blocks_of(page):
    """Each with the line of prose before it, and its language."""
    # The end of one block is also the line before the next.
    blocks = BLOCK.findall(page.replace("```\n\n```", "```\n\n\n\n```"))
    assert 2 * len(blocks) == page.count("```"), "a fenced block was passed over"
    return blocks


def script_for(page, variables):
    """Gives the script, and by the name of each file that it prints to, what must be there."""
    script, expected, unused = ["set -e -o pipefail"], {}, set(variables)
    for number, (prose, language, text) in enumerate(blocks_of(page)):
        if language == "sh" and not EXPORT.sub("", text):
            names = EXPORT.findall(text)
            script += [f"export {name}={shlex.quote(str(variables[name]))}" for name in names]
            unused -= set(names)
        elif language == "sh":
            script.append(f"echo {shlex.quote(text)} >&2\n{{\n{text}}} >../{number}.out")
        elif language == "text":
            expected[f"{number - 1}.out"] = text
        else:
            verb, name = re.fullmatch(r"(Save this as|Add .+ to) `(\S+)`:", prose).groups()
            redirection = ">>" if verb.startswith("Add") else ">"
            script.append(f"printf %s {shlex.quote(text)} {redirection}{name}")
    assert not unused, "the guide does not tell its reader to set these"
    return "\n".join([*script, "touch ../finished\n"]), expected


def follow(guide, directory, without_section=None, **variables):
    """Gives the directory that the reader has worked in."""
    page = (GUIDES / f"{guide}.md").read_text()
    if without_section:
        page, found = re.subn(rf"^## {without_section}\n.*?(?=^## )", "", page, flags=re.M | re.S)
        assert found == 1
    script, expected = script_for(page, variables)
    work = directory / "work"
    work.mkdir()
    (directory / "guide.sh").write_text(script)
    env = INHERITED | {"PATH": f"{BUILD / 'release'}:{os.environ['PATH']}", "HOME": str(directory)}
    env.pop("XDG_STATE_HOME", None)
    with (directory / "stderr.log").open("w") as stderr:
        shell = subprocess.Popen(
            ["bash", "../guide.sh"],
            cwd=work,
            env=env,
            stdin=subprocess.DEVNULL,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        shell.wait(2 * PATIENCE)
    finally:
        # A guide may leave its pipeline running.
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
        # Shown only if the test failed.
        for path in [*sorted(directory.glob("*.out")), *directory.rglob("*.log")]:
            print(f"--- {path.name}\n{path.read_text()[-3000:]}")
    assert (directory / "finished").exists(), f"a command exited with {shell.returncode}"
    for name, text in expected.items():
        printed = (directory / name).read_text()
        pattern = ".*".join(map(re.escape, text.split("…")))
        assert re.fullmatch(pattern, printed, re.S), f"expected:\n{text}\nprinted:\n{printed}"
    return work
