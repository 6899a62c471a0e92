"""The action's second step: runs the script in a sandbox, takes artifacts out, and writes the job summary."""

from __future__ import annotations

import html
import json
import os
import secrets
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

TOOL_FAILED = 125
# GitHub drops a summary of more than 1 MiB.
MOST_ROWS = 50
WIDEST_CELL = 200


class InputError(Exception):
    """The workflow gave an input that cannot be used."""


def text(name: str) -> str:
    return os.environ.get("INPUT_" + name.upper().replace("-", "_"), "")


def lines(name: str) -> list[str]:
    return [line.strip() for line in text(name).split("\n") if line.strip()]


def words(name: str) -> list[str]:
    try:
        return shlex.split(text(name))
    except ValueError as error:
        raise InputError(f"the input '{name}' cannot be split: {error}") from error


def policy_flags() -> list[str]:
    lists = {"allow": "--allow", "env": "--env", "secrets": "--secret"}
    flags = [f"{flag}={value}" for name, flag in lists.items() for value in lines(name)] + words("flags")
    fail_on_deny = text("fail-on-deny").strip().lower()
    if fail_on_deny not in ("true", "false", ""):
        raise InputError("the input 'fail-on-deny' must be true or false")
    return flags + (["--fail-on-deny"] if fail_on_deny == "true" else [])


def artifact_paths() -> list[PurePosixPath]:
    paths = {PurePosixPath(line) for line in lines("artifacts")}
    for path in paths:
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise InputError(f"the artifact '{path}' is not a path beneath the working directory")
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


def command(name: str, message: str) -> None:
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{name}::{escaped}", flush=True)


def sandbox(*args: str) -> int:
    # The runner queues the two streams apart, so only what shares one stays in order.
    with subprocess.Popen(
        [os.environ["SANDBOX_BINARY"], *args], stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT
    ) as child:
        for cancellation in (signal.SIGINT, signal.SIGTERM):
            signal.signal(cancellation, lambda number, _: child.send_signal(number))
        status = child.wait()
    return status if status >= 0 else 128 - status


def export(paths: Sequence[PurePosixPath], flags: Sequence[str], folder: Path) -> dict[PurePosixPath, int]:
    """Copies from a new sandbox, which sees the draft: the step's own may have been ended by a limit."""
    name = "artifacts-" + secrets.token_hex(4)
    if sandbox("start", "--quiet", name, *flags) != 0:
        return dict.fromkeys(paths, TOOL_FAILED)
    statuses = {}
    try:
        for path in paths:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            statuses[path] = sandbox("cp", "--", f"{name}:{path}", str(folder / path))
    finally:
        sandbox("stop", "--quiet", name)
    return statuses


def cell(value: object) -> str:
    """Inside an HTML block, and on one line, the guest's text is neither Markdown nor markup."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value)[:WIDEST_CELL])
    return f"<td><code>{html.escape(shown)}</code></td>"


def table(title: str, head: Sequence[str], rows: Sequence[Sequence[object]], total: int = 0) -> str:
    if not rows:
        return ""
    body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows[:MOST_ROWS])
    heads = "".join(f"<th>{name}</th>" for name in head)
    more = max(total, len(rows)) - min(len(rows), MOST_ROWS)
    return f"#### {title}\n\n<table><tr>{heads}</tr>{body}</table>\n\n" + (f"and {more} more\n\n" if more else "")


def summary(report: dict[str, Any], exported: dict[PurePosixPath, int]) -> str:
    def place(row: dict[str, Any]) -> str:
        return f"{row['host']}:{row['port']}" if row["port"] else str(row["host"])

    hosts, files, used = report["hosts"], report["files"], report["resources"]
    refused = [(place(row), row["count"], row.get("flag") or row.get("reason", "")) for row in hosts["refused"]]
    allowed = [(place(row), row["count"], row["rule"]) for row in hosts["allowed"]]
    changed = [(row["path"], row["change"]) for row in files["changed"]]
    artifacts = [(path, {0: "whole", 1: "in part"}.get(status, "no")) for path, status in exported.items()]
    return (
        f"### Sandbox: exit status {report['exit_code']} ({report['ended']})\n\n"
        f"{report['duration_seconds']:.1f} s, {used['cpu_seconds']:.1f} s of CPU, "
        f"{used['peak_memory_bytes'] >> 20} MiB of memory, {report['programs_executed']} programs run\n\n"
        + table("Error", ["Cause"], [[report["error"]]] if report["error"] else [])
        + table("Limits hit", ["Limit"], [[hit["limit"]] for hit in report["limits_hit"]])
        + table("Refused", ["Host", "Times", "To allow it"], refused)
        + table("Reached", ["Host", "Connections", "Rule"], allowed)
        + table("Changed", ["Path", "Change"], changed, files["total"])
        + table("Artifacts", ["Path", "Exported"], artifacts)
    )


def append(variable: str, content: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(content)


def main() -> int:
    flags, paths, shell = policy_flags(), artifact_paths(), words("shell")
    if not text("run").strip() or not shell:
        raise InputError("the inputs 'run' and 'shell' must not be empty")
    workspace = Path.cwd()
    folder = (workspace / text("working-directory")).resolve()
    # A link in the checkout must not choose what the sandbox is shown.
    if not folder.is_dir() or not (folder.is_relative_to(workspace) or folder == Path(text("working-directory"))):
        raise InputError("the input 'working-directory' is not a folder of the workspace")
    os.chdir(folder)

    results = Path(tempfile.mkdtemp(prefix="sandbox-", dir=os.environ["RUNNER_TEMP"]))
    report, artifacts = results / "report.json", results / "artifacts"
    artifacts.mkdir()
    script = text("run").replace("\r\n", "\n")
    status = sandbox("run", f"--report={report}", *flags, "--", *shell, script)
    written = report.read_bytes() if report.exists() else b""
    result = json.loads(written) if written else None
    exported = export(paths, flags, artifacts) if paths and result and result["run"] else {}

    append("GITHUB_OUTPUT", f"exit-code={status}\nreport={report}\nartifacts={artifacts}\n")
    if result:
        append("GITHUB_STEP_SUMMARY", summary(result, exported))
    for path, copied in exported.items():
        if copied == 1:
            command("warning", f"part of the artifact '{path}' was left out; the log says what")
        elif copied != 0:
            command("error", f"the artifact '{path}' could not be exported; the log says why")
            status = status or 1
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        command("error", str(error))
        sys.exit(TOOL_FAILED)
