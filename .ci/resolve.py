"""Resolves every install command in the docs and in cluster.yaml, from metadata alone."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
_COMMAND = re.compile(r"pip install\s+(.+?)(?=`|&&|#|\n(?! +-\w)|$)", re.DOTALL)
_DROPPED = re.compile(r"--python \S+|--compile-bytecode|(?<!\S)-[eq](?!\S)|~/setup/")


def install_commands() -> Iterator[tuple[str, ...]]:
    """The arguments of each, as they would be from the top of a clone."""
    for file in (ROOT / "README.md", ROOT / "cluster.yaml", *sorted(ROOT.glob("docs/*.md"))):
        for arguments in _COMMAND.findall(file.read_text()):
            yield tuple(shlex.split(_DROPPED.sub("", arguments)))


def resolve(arguments: tuple[str, ...]) -> set[str]:
    """The pinned packages. With the constraints file, each must be one that it pins."""
    flags, wanted, words = [], [], iter(arguments)
    for word in words:
        if word == "-r":
            flags.append(next(words))
        elif word.startswith("-"):
            flags += [word, next(words)]
        else:
            wanted.append(word)
    uv = [sys.executable, "-m", "uv", "pip", "compile", "--no-header", "--no-annotate"]
    command = [
        *uv,
        "--python-version",
        "3.11",
        "--python-platform",
        "x86_64-manylinux_2_35",
        "-",
        *flags,
    ]
    done = subprocess.run(
        command, input="\n".join(wanted), cwd=ROOT, text=True, stdout=subprocess.PIPE, check=True
    )
    return {line for line in done.stdout.splitlines() if "==" in line}


if __name__ == "__main__":
    commands, pinned = (
        dict.fromkeys(install_commands()),
        (ROOT / "constraints.txt").read_text().split(),
    )
    if not any("--extra" in arguments for arguments in commands):
        sys.exit("The set-up command of cluster.yaml was not found.")
    for arguments in commands:
        packages = resolve(arguments)
        print(f"pip install {shlex.join(arguments)}: {len(packages)} packages")
        if "-c" in arguments and (loose := packages.difference(pinned)):
            sys.exit(f"constraints.txt does not pin {', '.join(sorted(loose))}.")
