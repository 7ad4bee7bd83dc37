"""What stops a pipeline at its start."""

import re


def refusal_of_both(pipeline, expect=1):
    """The last line of `run`'s log, whose cause and fix `check` must have found before it."""
    report = pipeline.command("check").wait(3).out_path.read_text()
    error = pipeline.refusal(expect).splitlines()[-1]
    problems = re.findall(r"^problem: (.+)\n +fix: (.+)", report, re.M)
    assert any(f"{cause}. Fix: {fix}" in error for cause, fix in problems), report + error
    return error
