"""The systemd timer, the cron line and the Slurm jobs that start `refresh` every night."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import time
from pathlib import Path

from pipeline.config.schema import pin_weights
from pipeline.errors import UserError
from pipeline.media.ffmpeg import find_program


@dataclass(frozen=True, slots=True)
class Plan:
    """A nightly command that needs nothing of the shell that it was planned in."""

    data: Path
    options: Sequence[str]
    at: time
    variables: Mapping[str, str]
    environment_file: Path | None  # Read by each night, so its secrets are in no schedule.

    def __post_init__(self) -> None:
        if not all(word.isprintable() for word in self.command()):
            raise UserError(
                "A path, setting or variable holds a line break, which no scheduler can carry."
            )

    @property
    def name(self) -> str:
        return f"newsreel-{hashlib.sha256(bytes(self.data)).hexdigest()[:8]}"

    def command(self, *more: str, excluded_variables: Collection[str] = ()) -> list[str]:
        folders = [str(Path(find_program("ffmpeg")).parent), "/usr/bin", "/bin"]
        variables = {"PATH": os.pathsep.join(dict.fromkeys(folders)), **self.variables}
        environment = ["/usr/bin/env"]
        environment += [
            f"{name}={value}" for name, value in variables.items() if name not in excluded_variables
        ]
        if self.environment_file:
            loader = 'set -ae; . "$0"; exec "$@"'
            environment += ["/bin/sh", "-c", loader, str(self.environment_file)]
        # -P: a folder named `pipeline` where the job starts must not be imported.
        refresh = [sys.executable, "-P", "-m", "pipeline", "refresh", "--data", str(self.data)]
        return [*environment, *refresh, *self.options, *more]


def pin_paths(override: str) -> str:
    """A scheduler starts the command in a folder of its own choosing."""
    key, _, value = override.partition("=")
    if not key.startswith("extract.weights."):
        return override
    return key + "=" + pin_weights(value.strip("'\""))


def systemd_units(plan: Plan) -> dict[str, str]:
    def quoted(word: str) -> str:
        for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", "$$")):
            word = word.replace(special, escaped)
        return f'"{word}"'

    service = f"""[Unit]
Description=Refresh a newsreel dataset

[Service]
Type=oneshot
ExecStart={" ".join(map(quoted, plan.command()))}
"""
    timer = f"""[Unit]
Description=Refresh a newsreel dataset every night

[Timer]
OnCalendar=*-*-* {plan.at:%H:%M}:00 UTC
Persistent=true

[Install]
WantedBy=timers.target
"""
    return {f"{plan.name}.service": service, f"{plan.name}.timer": timer}


def cron_line(plan: Plan) -> str:
    def quoted(word: str) -> str:
        # A bare % ends the command even inside quotes, and not every cron drops the backslash
        # there. Some also make one backslash of two, so a quote mark follows each.
        pieces = filter(None, re.split(r"(%)|(?<=\\)", word))
        return "".join(r"\%" if piece == "%" else shlex.quote(piece) for piece in pieces)

    command = " ".join(map(quoted, plan.command()))
    return f"{plan.at.minute} {plan.at.hour} * * * {command} >/dev/null # {plan.name}"


def slurm_script(plan: Plan) -> str:
    def quote_command(step: str) -> str:
        # Slurm sets the first two for each job, and the script sets the last.
        excluded = ("CUDA_VISIBLE_DEVICES", "TMPDIR", "HF_HUB_OFFLINE")
        command = plan.command("--step", step, excluded_variables=excluded)
        return shlex.quote(shlex.join(command))

    return f"""#!/bin/sh
# Save this file where every node can read it, and run it with sh, not with sbatch:
#   sh FILE start    Submit the two jobs at {plan.at:%H:%M} every night.
#   sh FILE stop     End the schedule. Jobs that are already submitted still run.
# Each night reads the file again, so edits apply from the next night.

# Options of sbatch, separated by spaces. Add your account and partitions.
all_options=""
submitter_options="--time=5"
# For a node with a network.
crawl_options="--cpus-per-task=2 --mem=4G --time=8:00:00"
# For a GPU node with none: run `newsreel doctor` once beforehand to fetch the models.
features_options="--gpus=1 --cpus-per-task=16 --mem=32G --time=12:00:00"

set -euf
NEWSREEL_SCRIPT=$(realpath -- "$0")
export NEWSREEL_SCRIPT

submit_job() {{
    sbatch --export=ALL $all_options "$@"
}}

schedule_next_night() {{
    submit_job $submitter_options --job-name={plan.name} --begin={plan.at:%H:%M} \\
        --wrap='exec sh "$NEWSREEL_SCRIPT" submit'
}}

cancel_next_night() {{
    scancel --user="$(id -un)" --name={plan.name}
}}

# singleton: a job waits for all earlier jobs of its name, so two nights never overlap.
# afterany: a crawl that fails on one site has still fetched the others.
submit_night() {{
    unset CUDA_VISIBLE_DEVICES
    crawl_job=$(submit_job $crawl_options --job-name={plan.name}-night --parsable \\
        --dependency=singleton --wrap={quote_command("crawl")})
    export HF_HUB_OFFLINE=1
    submit_job $features_options --job-name={plan.name}-night \\
        --dependency="afterany:${{crawl_job%%;*}},singleton" --wrap={quote_command("features")}
}}

# sbatch runs a spooled copy, which is deleted with its job.
case "${{0##*/}}:${{1-}}" in
    slurm_script:*) echo "Run this file with sh, not with sbatch." >&2; exit 2 ;;
    *:start) cancel_next_night; schedule_next_night ;;
    *:stop) cancel_next_night ;;
    *:submit) schedule_next_night; submit_night ;;
    *) echo "Usage: sh $0 start|stop" >&2; exit 2 ;;
esac
"""


def install_systemd(plan: Plan) -> str:
    _require("systemctl", "--cron")
    try:
        _run("systemctl", "--user", "show-environment")
    except UserError as error:  # As in a container, or under `su`.
        raise UserError(f"{error}\nTry `newsreel schedule --cron --install`.") from error
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in systemd_units(plan).items():
        (folder / name).write_text(text, encoding="utf-8")
    _run("systemctl", "--user", "daemon-reload")
    _run("systemctl", "--user", "enable", "--now", f"{plan.name}.timer")
    return (
        f"Installed {plan.name}.timer. Run `loginctl enable-linger` to keep it going after logout."
    )


def install_cron(plan: Plan) -> str:
    _require("crontab", "--systemd")
    listed = subprocess.run(["crontab", "-l"], capture_output=True, text=True, check=False)
    if listed.returncode and "no crontab" not in listed.stderr:
        raise UserError(f"`crontab -l` failed: {listed.stderr.strip()}")
    others = [line for line in listed.stdout.splitlines() if not line.endswith(f"# {plan.name}")]
    _run("crontab", "-", text="\n".join([*others, cron_line(plan), ""]))
    return f"Installed the cron line marked {plan.name}."


def _require(program: str, alternative: str) -> None:
    if not shutil.which(program):
        raise UserError(f"This machine has no {program}. Try `newsreel schedule {alternative}`.")


def _run(*command: str, text: str = "") -> None:
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UserError(f"`{shlex.join(command)}` failed: {result.stderr.strip()}")
