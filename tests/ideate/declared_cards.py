"""Prints the cards that each preset's actors get, on a Ray that declares one, then eight."""

import json
import os
import tempfile
from functools import partial
from unittest.mock import patch

from raysys import UserError
from raysys.config.load import SettingsOverrides
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, place_on_cluster
from raysys.ideate.rl.workers import start_workers
from raysys.workspace.store import Workspace


def cards_of(preset, workspace):
    import ray

    try:
        layout = place_on_cluster(SettingsOverrides(preset).resolve(), workspace)
    except UserError as error:
        return str(error)
    with start_workers(layout, dict.fromkeys((LEARNER, SAMPLER, SCORER), dict), 60) as workers:
        return {
            role: ray.get(
                [a.__ray_call__.remote(lambda _: os.environ["CUDA_VISIBLE_DEVICES"]) for a in own]
            )
            for role, own in workers.actors.items()
        }


if __name__ == "__main__":
    import ray

    found = {}
    for count in (1, 8):
        declaring = patch.object(ray, "init", partial(ray.init, num_gpus=count))
        with declaring, tempfile.TemporaryDirectory() as local:
            found[count] = {
                p: cards_of(p, Workspace(local)) for p in ("gpu", "paper", "paper-8gpu")
            }
        ray.shutdown()
    print(json.dumps(found))
