"""Ready stages run side by side, and one that fails stops the others."""

import threading
import time

import pytest
import ray

from raysys.config.load import SettingsOverrides
from raysys.errors import UserError
from raysys.pipeline import commands
from raysys.pipeline.catalogue import STAGES, Entry
from raysys.runtime.tasks import gather
from raysys.stage import Result, Stage
from raysys.workspace.manifest import Outcome, Recipe, Rows

DECLARED = type("Declared", (), {})


@pytest.fixture
def run_stages(cluster, released, monkeypatch):
    """Runs a stage for each function. Those named `in_turn` are not marked as side by side."""

    def declare(name, work):
        def build(*_):
            work()
            return Outcome(rows=Rows(read=0, kept=0))

        recipe = Recipe(name=name, settings={}, inputs={})
        stage = Stage(recipe=lambda _: recipe, build=build, side_by_side=name != "in_turn")
        monkeypatch.setattr(DECLARED, name, stage, raising=False)
        monkeypatch.setitem(STAGES, name, Entry(f"{__name__}:DECLARED.{name}", name))

    def run(**works):
        for name, work in works.items():
            declare(name, work)
        commands.execute(
            released.workspace, SettingsOverrides(), "test", [*works], lambda _: Result()
        )

    return run


def test_ready_stages_run_side_by_side_and_beside_one_that_takes_its_turn(run_stages, released):
    all_begun = threading.Barrier(3, timeout=60)
    run_stages(in_turn=all_begun.wait, first=all_begun.wait, second=all_begun.wait)
    assert released.workspace.manifests().keys() >= {"in_turn", "first", "second"}


@pytest.mark.parametrize(
    ("failing", "error"), [("other", UserError), ("in_turn", KeyboardInterrupt)]
)
def test_a_failure_or_an_interrupt_ends_the_waiting_of_the_rest(
    run_stages, released, failing, error
):
    is_waiting, ended = threading.Event(), released.folder / "ended"

    def last_as_long_as_the_test():
        while not ended.exists():
            time.sleep(0.1)

    def wait_for_it():
        task = ray.remote(last_as_long_as_the_test).remote()
        is_waiting.set()
        gather([task], "Waiting")

    def fail():
        is_waiting.wait()
        raise error("It cannot go on.")

    try:
        with pytest.raises(error, match="cannot go on"):
            run_stages(waiting=wait_for_it, **{failing: fail})
    finally:
        ended.touch()  # Ray cannot cancel a task if its worker ignores SIGINT, as under nohup
    assert not released.workspace.has("waiting")
    assert not list((released.root / "leases").iterdir())
