"""The `doctor` command: what this machine or cluster has, and which presets it can run."""

import os
import platform
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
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
from raysys.pipeline.status import status
from raysys.records import Record
from raysys.runtime.cluster import expected_nodes
from raysys.runtime.failures import explained
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.memory import GIB, gib, shape_of
from raysys.runtime.models import is_downloaded, model_location, require_reachable
from raysys.runtime.progress import progress
from raysys.runtime.scaling import Card, Node, capacity, local_cards, on_node
from raysys.workspace.store import Workspace

_LEAST_DRIVER = 580  # the pinned torch and vLLM are built for CUDA 13
_LEAST_DISK, _LEAST_SHARED_MEMORY = 2 * GIB, 1 * GIB
_SHOWN = ("raysys", "ray", "torch", "transformers", "trl", "peft")
_KEYS = ("OPENAI_API_KEY", "OPENALEX_API_KEY", "S2_API_KEY", "GITHUB_TOKEN", "ALTMETRIC_API_KEY")
_INSTALL = "run `pip install -c constraints.txt -e '{}'` in the clone"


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


class _Failed(Exception):
    """Its arguments are what was found, and the remedy."""


def doctor(
    location: str, overrides: SettingsOverrides, trial: bool, seconds: float
) -> DoctorResult:
    """It writes nothing to the workspace. With a GPU or `trial`, each kind of step is tried."""
    settings, deadline, nodes = overrides.resolve(), time.monotonic() + seconds, list[Node]()
    looks: dict[str, Callable[[], str]] = {
        "versions": _versions,
        "disk": partial(_disk, location, settings),
        "models": partial(_models, settings),
        "keys": partial(_keys, settings),
        "workspace": partial(_workspace, location),
    }
    with ThreadPoolExecutor() as pool:  # the hub and a bucket may be slow to answer
        started = pool.map(_checked, looks, looks.values())
        on_ray = [_checked("ray", partial(_ray, settings, nodes))]
        cards = [card for node in nodes for card in node.cards]
        on_ray += [
            _checked("cards", partial(_cards, cards)),
            _checked("vllm", partial(_vllm, cards)),
        ]
        if cards:
            on_ray.append(_checked("driver", partial(_driver, cards)))
            on_ray.append(_checked("compiler", _compiler))
        if nodes and (trial or any(capacity("GPU"))):
            on_ray += _trials(deadline)
        checks = [*started, *on_ray]
    why_not = {name: why for name in PRESETS if (why := _misfit(name, overrides, nodes))}
    presets = {name: name not in why_not for name in PRESETS}
    return DoctorResult(
        ok=all(c.ok for c in checks), checks=checks, presets=presets, why_not=why_not
    )


def _checked(name: str, look: Callable[[], str]) -> Check:
    try:
        return Check(name=name, ok=True, detail=look(), remedy=None)
    except _Failed as failure:
        found, remedy = failure.args
    except Exception as error:  # a user's error ends with its remedy
        found, _, remedy = str(explained(error)).rpartition(": ")
        if not isinstance(error, UserError) or not found:
            found, remedy = str(explained(error)), "mend that, and run `raysys doctor` again"
    return Check(name=name, ok=False, detail=found, remedy=f"Remedy: {remedy.rstrip('.')}.")


def _versions() -> str:
    installed = {d.name.lower().replace("_", "-"): d.version for d in metadata.distributions()}
    needed = map(Requirement, metadata.requires("raysys") or ()) if "raysys" in installed else ()
    wrong = [
        f"{own.name} is {installed.get(own.name, 'missing')}, and should be {own.specifier}"
        for own in needed
        if not own.marker or own.marker.evaluate({"extra": "gpu" * ("vllm" in installed)})
        if own.name not in installed or not own.specifier.contains(installed[own.name], True)
    ]
    if wrong:
        raise _Failed("; ".join(wrong), _INSTALL.format("."))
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
    free = {use: shutil.disk_usage(_existing(path)).free for use, (path, *_) in places.items()}
    for use, (path, least, remedy) in places.items():
        if free[use] < least:
            found = f"{path} has {gib(free[use])} free, and needs {gib(least)} for {use}"
            raise _Failed(found, f"make room, or {remedy}")
    return "Free: " + ", ".join(f"{gib(size)} for {use}" for use, size in free.items())


def _models(settings: Settings) -> str:
    named = {settings.reward.model: "--reward-model", settings.policy.model: "--policy-model"}
    if ":" not in settings.embed.model and settings.embed.model not in settings.llms:
        named[settings.embed.model] = "--embedding-model"
    for name, flag in named.items():
        require_reachable(model_location(name), flag)
    here = {name: is_downloaded(model_location(name)) for name in named}
    return "; ".join(f"{n} {'is here' if own else 'can be downloaded'}" for n, own in here.items())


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
            raise _Failed(f"{nearest} is not a folder that can be written to", "choose another -w")
    found = status(workspace).artefacts
    for name, made in found.items():
        if made.state in ("damaged", "failed"):
            raise _Failed(f"{name} is {made.state}", f"run `raysys {made.command}`")
    states = Counter(made.state for made in found.values() if made.state != "missing")
    held = ", ".join(f"{count} {state}" for state, count in states.items())
    return f"{workspace.root} has {f'artefacts: {held}' if held else 'nothing yet'}"


def _ray(settings: Settings, nodes: list[Node]) -> str:
    """Fills `nodes`. GPUs that the autoscaler is to add are counted, and not started."""
    nodes += expected_nodes(settings.ray.model_copy(update={"wait_seconds": 0, "min_cpus": 0}))
    cpus, memory = sum(node.cpus for node in nodes), sum(node.memory for node in nodes)
    return f"Nodes: {len(capacity('CPU'))}, with {cpus} CPUs and {gib(memory)} of free memory"


def _cards(cards: list[Card]) -> str:
    if not cards and shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") is None:
        hidden = local_cards()
        raise _Failed(f"The driver lists {len(hidden)} GPUs, and Ray has none", "check --address")
    kinds = Counter(f"{c.name}, {gib(c.memory)}{'' if c.has_bf16 else ', no bf16'}" for c in cards)
    return "; ".join(f"{n} of {kind}" for kind, n in kinds.items()) or "No GPU, and so no driver"


def _driver(cards: list[Card]) -> str:
    found = ", ".join(sorted({card.driver for card in cards} - {""}))
    if any(int(c.driver.partition(".")[0]) < _LEAST_DRIVER for c in cards if c.driver):
        raise _Failed(
            f"NVIDIA driver {found}", f"install driver {_LEAST_DRIVER} or later, for CUDA 13"
        )
    return f"NVIDIA driver {found or 'unknown until a GPU node starts'}"


def _vllm(cards: list[Card]) -> str:
    if find_spec("vllm"):
        return f"vLLM {metadata.version('vllm')}"
    if cards:
        raise _Failed("vLLM is not installed, so rollouts will be slow", _INSTALL.format(".[gpu]"))
    return "Not installed, and not needed without a GPU"


def _compiler() -> str:
    """vLLM's kernels are Triton's, which builds a Python extension for them on each GPU node."""
    import ray

    with_gpus = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
    look = ray.remote(num_cpus=0)(missing_build_tools)
    answers = [look.options(label_selector=on_node(node["NodeID"])).remote() for node in with_gpus]
    if missing := sorted(set().union(*ray.get(answers))):
        raise _Failed(
            f"vLLM needs {' and '.join(missing)}",
            "on each GPU node, run `apt-get install build-essential python3-dev`, or the like",
        )
    if not with_gpus:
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
            raise _Failed(
                "It did not finish in time", "free the machine, or raise --seconds"
            ) from None

    device = "cuda" if any(capacity("GPU")) else "cpu"
    share = 1 / len(TRIALS) if device == "cuda" else 0
    remote: Any = ray.remote(max_calls=1, max_retries=0, num_cpus=0, num_gpus=share)(run_trial)
    tasks = {n: remote.remote(n, device) for n in TRIALS if n != "vllm" or find_spec("vllm")}
    with native_logs_in_a_file(), progress("Trying a step of each kind", len(tasks)) as advance:
        for name, task in tasks.items():
            yield _checked(f"{name} step", partial(outcome, task))
            advance(1)


def _misfit(preset: str, overrides: SettingsOverrides, nodes: list[Node]) -> str | None:
    if not nodes:
        return "Ray did not start."
    if preset != "laptop" and not any(node.cards for node in nodes):
        return "It needs a GPU."
    settings = SettingsOverrides(preset, overrides.config, overrides.overrides).resolve()
    try:
        place_reward(settings.reward, nodes)
        place_sft(settings, nodes)
        lay_out(settings, nodes)
    except UserError as error:
        return str(error)
    return None


def _existing(path: str) -> Path:
    whole = Path(path).expanduser().resolve()
    return next(own for own in (whole, *whole.parents) if own.exists())
