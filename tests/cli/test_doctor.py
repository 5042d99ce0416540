import pytest

from raysys.doctor import checks
from raysys.runtime.memory import GIB
from raysys.runtime.scaling import Card, Node
from tests.cli.inprocess import document, run


@pytest.fixture
def here(cluster, released, monkeypatch):
    """Settings whose models are all on this machine, so that the hub is not asked."""
    monkeypatch.setenv("OPENAI_API_KEY", "a-secret")
    return "--config", released.folder / "settings.yaml", "-w", released.root


def by_name(found):
    return {check["name"]: check for check in found["checks"]}


def test_a_sound_machine_passes_and_runs_a_step_of_each_kind(here, released, encoder):
    before = released.manifests()
    found = document("doctor", "--trial", "--seconds", 300, *here)
    assert [check for check in found["checks"] if not check["ok"]] == []
    assert by_name(found).keys() >= {f"{n} step" for n in ("embedding", "reward", "sft", "rl")}
    assert found["presets"] == {"laptop": True, "gpu": False, "paper": False, "paper-8gpu": False}
    assert released.manifests() == before


def test_each_failed_check_has_its_remedy_and_no_key_is_shown(here, released, encoder, monkeypatch):
    old_card = Node(8, 64 * GIB, (Card("RTX 4090", 24 * GIB, True, "535.104"),))
    monkeypatch.setattr(checks, "expected_nodes", lambda _: [old_card])
    monkeypatch.setattr(checks, "find_spec", lambda _: None)
    monkeypatch.delenv("OPENAI_API_KEY")
    next(released.root.glob("model/*/scale.safetensors")).unlink()
    asked = ("doctor", "--set", "llm.model=openai:gpt-4.1", *here)
    remedies = {n: own["remedy"] for n, own in by_name(document(*asked)).items() if not own["ok"]}
    assert remedies.keys() == {"driver", "vllm", "keys", "workspace"}
    wanted = {
        "driver": "580",
        "vllm": ".[gpu]",
        "keys": "OPENAI_API_KEY",
        "workspace": "raysys fit",
    }
    assert all(word in remedies[name] for name, word in wanted.items())
    monkeypatch.setenv("OPENAI_API_KEY", "a-secret")
    assert run(*asked).stdout.startswith("Failed: workspace, vllm, driver.")
    printed = run(*asked, "--verbose").stdout
    assert ("Set: OPENAI_API_KEY" in printed, "a-secret" in printed, "FAILED" in printed) == (
        True,
        False,
        True,
    )
