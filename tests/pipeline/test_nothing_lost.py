"""Seeded sequences of commands, presets and flags lose nothing trained, paid for or chosen.

The commands, recipes, workspace and paid calls are real. Training is not: a stand-in copies the
stored artefact's files, so that a step takes a fraction of a second.
"""

import json
import random
from collections import Counter
from dataclasses import replace

import pytest

from raysys.config.load import flattened
from raysys.config.presets import PRESETS
from raysys.config.settings import Settings
from raysys.pipeline.catalogue import STAGES, stage_named
from raysys.records import Record
from raysys.workspace import store
from raysys.workspace.manifest import Outcome
from tests.cli.inprocess import document, run

STEPS = 12
DEFAULTS = flattened(Settings().to_json())
BUILDS = {
    **{"embed": "embeddings", "graph": "graph", "fit": "model", "sample": "sample"},
    **{"train-reward": "reward", "sft": "sft", "rl": "rl"},
}
# Each has a value that some preset has too, or the default.
BY_HAND = {
    "embed": {"embed.runtime": ["torch", "int8"]},
    "graph": {"graph.min_confidence": [0.6, 0.7]},
    "fit": {"fit.forecaster": ["fame", "ridge"]},
    "sample": {"sample.size": [100_000, 120]},
    "train-reward": {"reward.epochs": [3, 2], "reward.lora_rank": [64, 4]},
    "sft": {"sft.pairs": [None, 20], "sft.seed": [42, 1]},
    "rl": {"rl.goals": [1, 8], "rl.steps": [300, 2], "rl.kl_weight": [0.5]},
}
TRAINED = ("reward", "sft", "rl")
PRECIOUS = (*(f"{name}/build-*/**/*" for name in TRAINED), "cache/rl/**/*", "cache/vectors/**/*")


class AnySummary(Record, extra="allow"):
    pass


@pytest.fixture
def trainings(cluster, released, monkeypatch):
    """How often each recipe of a trained artefact has been built."""
    workspace, really_built, counts = released.workspace, store._built, Counter()
    originals = {name: workspace.manifest(name) for name in released.manifests()}
    files = {
        name: {file: workspace.folder(manifest).read(file) for file in manifest.files}
        for name, manifest in originals.items()
    }

    def built(recipe, build, home, name):
        def copy(folder):
            for file, content in files.get(recipe.name, {}).items():
                folder.write(file, content)
            original = originals.get(recipe.name, originals["phrases"])
            same = dict(original.provides) if recipe.name == "embeddings" else {}
            return Outcome(
                rows=original.rows,
                summary=AnySummary(**original.summary),
                models=original.models,
                shared_files=original.shared_files,
                provides=same,
            )

        if recipe.name in TRAINED:
            counts[recipe.fingerprint] += 1
        return really_built(
            recipe, build if recipe.name in ("verdicts", "graph") else copy, home, name
        )

    counts.update(originals[name].fingerprint for name in TRAINED)
    monkeypatch.setattr(store, "_built", built)
    monkeypatch.setattr("raysys.pipeline.commands.refresh_report", lambda _: "")
    for name, entry in STAGES.items():
        unchecked = replace(stage_named(name), check=None, check_input={})
        monkeypatch.setattr(entry.declared.replace(":", "."), unchecked)
    return counts


def precious(root):
    found = (file for pattern in PRECIOUS for file in root.glob(pattern) if file.is_file())
    return {file: (file.stat().st_size, file.stat().st_mtime_ns) for file in found}


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_commands_loses_anything(released, released_server, trainings, seed):
    draw, workspace, at = random.Random(seed), released.workspace, ("-w", released.root)
    workspace.cache.write("rl/another-run/checkpoint.safetensors", b"unfinished")
    chosen, named, files = {}, None, {}
    for _ in range(STEPS):
        command, preset = draw.choice(list(BUILDS)), draw.choice([None] * 4 + list(PRESETS))
        offered = BY_HAND[command].items()
        by_hand = {key: draw.choice(values) for key, values in offered if draw.random() < 0.4}
        hindrance = draw.choice(
            [[]] * 6 + [["--set", "calls.dry_run=true"], ["--set", "no.such=1"]]
        )
        flags = [f"--set={key}={json.dumps(value)}" for key, value in by_hand.items()]
        flags += ["--preset", preset] if preset else []
        files |= precious(released.root)
        before = {name: workspace.manifest(name) for name in TRAINED}
        current = [name for name in TRAINED if not workspace.is_stale(before[name])]

        result = run(command, *flags, *hindrance, *at, "--json")

        step = (command, flags, hindrance, result.stderr)
        replaced = {name for name in TRAINED if workspace.manifest(name) != before[name]}
        is_refused = "The workspace's settings would train" in result.stderr
        assert result.exit_code == (2 if is_refused or "no.such=1" in hindrance else 0), step
        assert files.items() <= precious(released.root).items(), step
        assert max(trainings.values()) == 1, step
        assert (workspace.manifest("graph").summary["verified"], released_server.calls) == (
            True,
            [],
        )
        if hindrance or is_refused:
            assert not replaced, step
            continue
        if not preset:
            assert replaced.intersection(current) <= {BUILDS[command]}, step
        chosen, named = chosen | by_hand, preset or named
        own_choices = {key: chosen[key] for key in chosen.keys() & BY_HAND[command].keys()}
        wanted = own_choices | flattened(PRESETS.get(preset, {})) | by_hand
        recorded = DEFAULTS | flattened(workspace.manifest(BUILDS[command]).settings)
        assert [key for key in own_choices if recorded[key] != wanted[key]] == [], step
    shown = flattened(document("settings", *at))
    assert chosen.items() <= shown.items()
    assert json.loads((released.root / "settings.json").read_text())["preset"] == (
        named or "laptop"
    )


def test_a_recipe_that_returns_gets_its_model_back_even_if_the_manifest_is_cut(released, trainings):
    at = ("-w", released.root)
    first = document("rl", *at)["policy"]
    policies = [document("rl", "--steps", steps, *at)["policy"] for steps in (3, 4, 5, 2)]
    assert (len(set(policies)), policies[-1], max(trainings.values())) == (4, first, 1)
    released.workspace.root.write("rl/manifest.json", b"{")
    assert document("rl", "--config", released.folder / "settings.yaml", *at)["policy"] == first


def test_a_choice_that_a_preset_also_has_outlasts_other_presets(released, trainings):
    def goals(*flags):
        notices = document("rl", *flags, "-w", released.root)["notices"]
        is_outranked = any("outranks" in notice and "rl.goals" in notice for notice in notices)
        return released.workspace.manifest("rl").settings["rl"]["goals"], is_outranked

    assert goals("--set", "rl.goals=1") == goals("--preset", "laptop") == (1, False)
    assert goals("--preset", "gpu") == (8, True)
    assert goals("--preset", "laptop") == (1, False)
    assert released.workspace.manifest("rl").settings["rl"]["steps"] != 300
