"""The `doctor` command: what this machine or cluster has, and which presets it can run."""

import os
import platform
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HUB_CACHE
from packaging.requirements import Requirement

from raysys.config.load import SettingsOverrides
from raysys.config.presets import PRESETS
from raysys.config.settings import Settings
from raysys.doctor.trials import TRIALS, missing_build_tools, run_trial
from raysys.errors import UserError
from raysys.ideate.reward.training import place_reward
from raysys.ideate.rl.placement import lay_out
from raysys.ideate.sft.training import place_sft
from raysys.llm.generation.vllm_engine import SHARED_MEMORY
from raysys.llm.specs import named_llm, other_llm
from raysys.pipeline.settings import settings_for
from raysys.pipeline.status import status
from raysys.records import Record
from raysys.runtime.cluster import expected_nodes
from raysys.runtime.failures import explained
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.memory import GIB, gib, shape_of
from raysys.runtime.models import is_downloaded, model_location, require_reachable
from raysys.runtime.progress import progress
from raysys.runtime.scaling import Card, Node, capacity, local_cards, on_each_node
from raysys.workspace.store import Workspace

_LEAST_DRIVER = 580  # the pinned torch and vLLM are built for CUDA 13
_LEAST_DISK, _LEAST_SHARED_MEMORY = 2 * GIB, 1 * GIB
_SHOWN = ("raysys", "ray", "torch", "transformers", "trl", "peft")
_KEYS = ("OPENAI_API_KEY", "OPENALEX_API_KEY", "S2_API_KEY", "GITHUB_TOKEN", "ALTMETRIC_API_KEY")
_INSTALL = "run `pip install -c constraints.txt -e '{}'` in the clone."
_Resolve = Callable[[SettingsOverrides], Settings]


class Check(Record):
    name: str
    ok: bool
    detail: str
    remedy: str | None


class DoctorResult(Record):
    ok: bool
    checks: list[Check]
    presets: dict[str, bool]
    """Whether the reward model, SFT and RL of each fit."""
    why_not: dict[str, str]


def doctor(
    location: str, overrides: SettingsOverrides, trial: bool, seconds: float
) -> DoctorResult:
    """It writes nothing to the workspace. With a GPU or `trial`, each kind of step is tried."""
    deadline, nodes = time.monotonic() + seconds, list[Node]()
    try:
        resolve: _Resolve = partial(settings_for, Workspace(location))
        settings = resolve(overrides)
    except (UserError, OSError):  # if the workspace is at fault, its check says so
        resolve, settings = SettingsOverrides.resolve, overrides.resolve()
    with ThreadPoolExecutor() as pool:  # the hub and a bucket may be slow to answer
        of_this_machine = [
            pool.submit(_checked, "versions", _versions),
            pool.submit(_checked, "disk", _disk, location, settings),
            pool.submit(_checked, "models", _models, settings),
            pool.submit(_checked, "keys", _keys, settings),
            pool.submit(_checked, "workspace", _workspace, location),
        ]
        of_cluster = [_checked("ray", _ray, settings, nodes)]
        cards = [card for node in nodes for card in node.cards]
        of_cluster += [_checked("cards", _cards, cards), _checked("vllm", _vllm, cards)]
        if cards:
            of_cluster += [_checked("driver", _driver, cards), _checked("compiler", _compiler)]
        if nodes and (trial or any(capacity("GPU"))):
            of_cluster += _trials(deadline)
    checks = [future.result() for future in of_this_machine] + of_cluster
    why_not = {name: why for name in PRESETS if (why := _misfit(name, resolve, overrides, nodes))}
    presets = {name: name not in why_not for name in PRESETS}
    ok = all(check.ok for check in checks)
    return DoctorResult(ok=ok, checks=checks, presets=presets, why_not=why_not)


def _checked(name: str, look: Callable[..., str], *arguments: Any) -> Check:
    """`look` says what it saw, or raises. A `UserError` gives its cause, and then its remedy."""
    try:
        return Check(name=name, ok=True, detail=look(*arguments), remedy=None)
    except Exception as error:
        message = str(explained(error))
        cause, _, remedy = message.rpartition(": ")
        if not (cause and isinstance(error, UserError)):
            cause, remedy = message, "mend that, and run `raysys doctor` again"
        return Check(name=name, ok=False, detail=cause, remedy=f"Remedy: {remedy.rstrip('.')}.")


def _versions() -> str:
    installed = {d.name.lower().replace("_", "-"): d.version for d in metadata.distributions()}
    required = metadata.requires("raysys") if "raysys" in installed else None
    extra, wrong = "gpu" if "vllm" in installed else "", []
    for needed in map(Requirement, required or ()):
        version = installed.get(needed.name)
        applies = not needed.marker or needed.marker.evaluate({"extra": extra})
        if applies and not (version and needed.specifier.contains(version, prereleases=True)):
            wrong.append(f"{needed.name} is {version or 'missing'}, not {needed.specifier}")
    if wrong:
        raise UserError(f"{'; '.join(wrong)}: {_INSTALL.format('.')}")
    shown = (f"{name} {installed[name]}" for name in _SHOWN if name in installed)
    return f"Python {platform.python_version()}, {', '.join(shown)}"


def _disk(location: str, settings: Settings) -> str:
    named = {"--policy-model": settings.policy.model, "--reward-model": settings.reward.model}
    absent = {name: flag for flag, name in named.items() if not is_downloaded(model_location(name))}
    weights = sum(2 * shape_of(name, flag).causal_parameters for name, flag in absent.items())
    places = {
        "temporary files": (tempfile.gettempdir(), _LEAST_DISK, "set TMPDIR"),
        "models": (HF_HUB_CACHE, _LEAST_DISK + weights, "set HF_HOME"),
    }
    if "://" not in location:
        places["the workspace"] = (location, _LEAST_DISK, "choose another -w")
    if Path(SHARED_MEMORY).is_dir():
        places["shared memory"] = (SHARED_MEMORY, _LEAST_SHARED_MEMORY, "give Docker --shm-size")
    room = []
    for use, (path, least, remedy) in places.items():
        free = shutil.disk_usage(_existing(path)).free
        if free < least:
            cause = f"{path} has {gib(free)} free, and needs {gib(least)} for {use}"
            raise UserError(f"{cause}: make room, or {remedy}.")
        room.append(f"{gib(free)} for {use}")
    return f"Free: {', '.join(room)}"


def _models(settings: Settings) -> str:
    named = {settings.reward.model: "--reward-model", settings.policy.model: "--policy-model"}
    if ":" not in settings.embed.model and settings.embed.model not in settings.llms:
        named[settings.embed.model] = "--embedding-model"
    for name, flag in named.items():
        require_reachable(model_location(name), flag)
    here = {name for name in named if is_downloaded(model_location(name))}
    return "; ".join(f"{n} {'is here' if n in here else 'can be downloaded'}" for n in named)


def _keys(settings: Settings) -> str:
    """Only a key that the settings need can be missing. No key is shown, or sent anywhere."""
    others = (*settings.llms, *settings.judge.judges, *settings.evaluation.zero_shot)
    for llm in filter(None, [named_llm(settings), *(other_llm(settings, n) for n in others)]):
        if llm.is_served:
            llm.key()
    given = ", ".join(name for name in _KEYS if os.environ.get(name)) or "none"
    return f"Set: {given}. Keys are optional, for paid models and the paper services"


def _workspace(location: str) -> str:
    workspace = Workspace(location)
    if workspace.root.is_local:
        nearest = _existing(location)
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UserError(f"{nearest} is not a folder that can be written to: choose another -w.")
    settings_for(workspace, SettingsOverrides())  # refuses damaged choices
    states = Counter[str]()
    for name, artefact in status(workspace).artefacts.items():
        if artefact.state in ("damaged", "failed"):
            raise UserError(f"{name} is {artefact.state}: run `raysys {artefact.command}`.")
        if artefact.state != "missing":
            states[artefact.state] += 1
    held = ", ".join(f"{count} {state}" for state, count in states.items())
    return f"{workspace.root} has {f'artefacts: {held}' if held else 'nothing yet'}"


def _ray(settings: Settings, nodes: list[Node]) -> str:
    """Fills `nodes`. GPUs that the autoscaler is to add are counted, and not started."""
    nodes += expected_nodes(settings.ray.model_copy(update={"wait_seconds": 0, "min_cpus": 0}))
    cpus, memory = sum(node.cpus for node in nodes), sum(node.memory for node in nodes)
    return f"Nodes: {len(capacity('CPU'))}, with {cpus} CPUs and {gib(memory)} of free memory"


def _cards(cards: list[Card]) -> str:
    if not cards and shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") is None:
        listed = len(local_cards())
        raise UserError(f"The driver lists {listed} GPUs, and Ray has none: check --address.")
    kinds = Counter(f"{c.name}, {gib(c.memory)}{'' if c.has_bf16 else ', no bf16'}" for c in cards)
    return "; ".join(f"{n} of {kind}" for kind, n in kinds.items()) or "No GPU, and so no driver"


def _driver(cards: list[Card]) -> str:
    versions = sorted({card.driver for card in cards if card.driver})
    detail = f"NVIDIA driver {', '.join(versions) or 'unknown until a GPU node starts'}"
    if any(int(version.partition(".")[0]) < _LEAST_DRIVER for version in versions):
        raise UserError(f"{detail}: install driver {_LEAST_DRIVER} or later, for CUDA 13.")
    return detail


def _vllm(cards: list[Card]) -> str:
    if find_spec("vllm"):
        return f"vLLM {metadata.version('vllm')}"
    if cards:
        raise UserError(f"Without vLLM, rollouts will be slow: {_INSTALL.format('.[gpu]')}")
    return "Not installed, and not needed without a GPU"


def _compiler() -> str:
    """vLLM's kernels are Triton's, which builds a Python extension for them on each GPU node."""
    missing_by_node = on_each_node(missing_build_tools, having="GPU")
    if missing := sorted(set().union(*missing_by_node.values())):
        remedy = "on each GPU node, run `apt-get install build-essential python3-dev`, or the like"
        raise UserError(f"vLLM needs {' and '.join(missing)}: {remedy}.")
    if not missing_by_node:
        return "Unknown until a GPU node starts"
    return "Each GPU node has a C compiler and Python's headers"


def _trials(deadline: float) -> Iterator[Check]:
    """All at once, each in a process of its own, so that one crash hides no other result."""
    import ray

    def outcome(task: "ray.ObjectRef[str]") -> str:
        try:
            return ray.get(task, timeout=max(deadline - time.monotonic(), 0))
        except ray.exceptions.GetTimeoutError:
            ray.cancel(task, force=True)
            raise UserError("It ran out of time: free the machine, or raise --seconds.") from None

    device = "cuda" if any(capacity("GPU")) else "cpu"
    share = 1 / len(TRIALS) if device == "cuda" else 0
    remote: Any = ray.remote(max_calls=1, max_retries=0, num_cpus=0, num_gpus=share)(run_trial)
    tasks = {n: remote.remote(n, device) for n in TRIALS if n != "vllm" or find_spec("vllm")}
    with native_logs_in_a_file(), progress("Trying a step of each kind", len(tasks)) as advance:
        for name, task in tasks.items():
            yield _checked(f"{name} step", outcome, task)
            advance(1)


def _misfit(
    preset: str, resolve: _Resolve, overrides: SettingsOverrides, nodes: list[Node]
) -> str | None:
    if not nodes:
        return "Ray did not start."
    if preset != "laptop" and not any(node.cards for node in nodes):
        return "It needs a GPU."
    settings = resolve(replace(overrides, preset=preset))
    try:
        place_reward(settings.reward, nodes)
        place_sft(settings, nodes)
        lay_out(settings, nodes)
    except UserError as error:
        return str(error)
    return None


def _existing(path: str) -> Path:
    whole = Path(path).expanduser().resolve()
    return next(filter(Path.exists, (whole, *whole.parents)))
