"""SFT's worker in this process, and the policy that it writes."""

import json
import re
from types import SimpleNamespace

import pytest
import safetensors.numpy
import torch
import transformers

from raysys.config.alignment import PolicySettings, SftSettings
from raysys.ideate.policy.prompt import PolicyPrompt
from raysys.ideate.sft import training as sft
from raysys.ideate.sft.worker import LOSSES, run_worker
from raysys.llm.generation.adapter import WEIGHTS
from raysys.runtime.training import RunFolders, TrainingLogger, Workers
from raysys.workspace.folder import Folder
from tests.ideate.tiny import toy_pairs

PAIRS = toy_pairs(14)


def train(chat, folder):
    policy, root = PolicySettings(model=chat, instructions="w1"), Folder.at(folder)
    options = SftSettings(
        epochs=3, batch_size=4, lora_dropout=0.1, learning_rate=0.01, checkpoint_seconds=0
    )
    examples = sft._examples(PolicyPrompt(policy), PAIRS, None, 64, {})[0]
    folders = RunFolders(root / "scratch", root / "board", root / "out")
    given = SimpleNamespace(value=(examples, examples.slice(0, 1)))
    run_worker(policy, options, given, Workers(1, "cpu", {}), folders)
    return folders.out


@pytest.fixture(scope="module")
def tuned(chat, tmp_path_factory):
    return train(chat, tmp_path_factory.mktemp("sft"))


def test_the_loss_is_on_the_idea_alone_and_falls(chat, tuned):
    prompt, first = (
        PolicyPrompt(PolicySettings(model=chat, instructions="w1")),
        PAIRS.to_pylist()[0],
    )
    asked, answer = prompt.of(first["goal"]), prompt.answer(first["idea"])
    ids, labels = torch.tensor([asked + answer]), torch.tensor([[-100] * len(asked) + answer])
    base = transformers.AutoModelForCausalLM.from_pretrained(chat)(ids, labels=labels).loss
    losses = json.loads(tuned.read(LOSSES))
    assert losses["base"] == pytest.approx(base.item(), abs=1e-4)
    assert losses["sft"] < losses["base"] - 0.5


def test_a_stopped_run_resumes_to_the_same_weights(chat, tuned, tmp_path, monkeypatch):
    """It stops at the end of an epoch, inside one, and after its last step."""
    add, seen, stops = TrainingLogger.add, [], (4, 6, 12)

    def stopping(self, step, *given, **named):
        add(self, step, *given, **named)
        seen.append(step)
        if step in stops:
            raise KeyboardInterrupt

    monkeypatch.setattr(TrainingLogger, "add", stopping)
    for _ in stops:
        with pytest.raises(KeyboardInterrupt):
            train(chat, tmp_path)
    resumed = safetensors.numpy.load(train(chat, tmp_path).read(WEIGHTS))
    assert seen == list(range(1, 13))
    for name, weight in safetensors.numpy.load(tuned.read(WEIGHTS)).items():
        assert resumed[name] == pytest.approx(weight, abs=1e-5)


def test_the_model_cards_code_runs_in_plain_peft(tuned):
    [code] = re.findall(r"```python\n(.*?)```", tuned.read("README.md").decode(), re.DOTALL)
    names = {}
    exec(code.replace("FOLDER", str(tuned)), names)
    weights = [w for name, w in names["model"].named_parameters() if "lora_B" in name]
    assert all(weight.any() for weight in weights)
    assert names["tokens"].shape[1] > names["inputs"]["input_ids"].shape[1]


def test_long_ideas_are_left_out_and_counted(chat):
    prompt = PolicyPrompt(PolicySettings(model=chat, goal_tokens=4))
    examples, dropped, cut = sft._examples(prompt, toy_pairs(40), 10, 10, {})
    assert max(map(sum, examples["completion_mask"].to_pylist())) == 10
    assert (len(examples), sum(dropped.values()), len(dropped), cut > 0) == (10, 30, 2, True)
