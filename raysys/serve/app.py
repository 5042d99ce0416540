"""The Serve application: a gateway, and a deployment for each model."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import ray
from ray import serve

from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.llm.budget.spending import dollars
from raysys.llm.specs import named_llm
from raysys.pipeline.served import IDEATE, REWARD, TRAINED_BY, server_gate, stored
from raysys.pipeline.settings import settings_for
from raysys.runtime.private_apis import HEAD_NODE
from raysys.runtime.scaling import capacity
from raysys.serve.access import token_digest
from raysys.serve.replicas import BATCH, LANES, Gateway, ModelReplica
from raysys.workspace.store import Workspace

_MOST_CPU_REPLICAS, _IDEATOR_THREADS, _CLUSTER_CPUS = 8, 4, 8
_NEVER = 10**9
_SHARE_OF_ONE_GPU = {REWARD: 0.25, IDEATE: 0.75}
_COMMON: dict[str, Any] = {
    "graceful_shutdown_wait_loop_s": 0.5,
    "logging_config": {"enable_access_log": False},
}
_ONE_LOOP = {
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
}


def build(args: Mapping[str, Any]) -> serve.Application:
    """The application for `serve run`, from `workspace`, and perhaps `preset` and `settings`."""
    if unknown := args.keys() - {"workspace", "preset", "settings"}:
        raise UserError(f"There is no argument {min(unknown)}: give workspace, preset or settings.")
    workspace = Workspace(args.get("workspace", "workspace"))
    overrides = SettingsOverrides(args.get("preset"), None, args.get("settings") or {})
    settings = settings_for(workspace, overrides)
    check(workspace, settings)
    return application(workspace, settings)


def check(workspace: Workspace, settings: Settings) -> None:
    if not workspace.root.is_folder():
        raise UserError(
            f"There is no workspace {workspace.root}: run `raysys forecast SOURCE`, or check -w."
        )
    options = settings.serve
    if options.max_replicas and options.max_replicas < options.min_replicas:
        raise UserError("--max-replicas is below --min-replicas: raise it.")
    if settings.calls.dry_run or settings.calls.batch:
        raise UserError("A server answers at once: leave out calls.dry_run and calls.batch.")
    gate = server_gate(workspace, settings)
    if (llm := named_llm(settings)) and llm.is_served:
        gate.terms(llm)
        llm.key()
    if spent := gate.account.total():
        used, cap = dollars(spent), dollars(gate.account.cap)
        print(f"Earlier servers here have used {used} of the cap of {cap}.", file=sys.stderr)


def application(workspace: Workspace, settings: Settings) -> serve.Application:
    location = str(workspace.root)
    models = {
        name: _model_deployment(workspace, name, settings).bind(location, name, settings)
        for name in TRAINED_BY
    }
    on_the_head = {"num_cpus": 0, "resources": {HEAD_NODE: 0.001}}
    gateway: Any = serve.deployment(
        Gateway,
        name="gateway",
        max_ongoing_requests=512,
        max_queued_requests=128,
        ray_actor_options=on_the_head | _environment(threads=1),
        **_COMMON,
    )
    bound: serve.Application = gateway.bind(location, settings, token_digest(), **models)
    return bound


def _model_deployment(workspace: Workspace, name: str, settings: Settings) -> Any:
    """A model that is not trained has no replica until it is."""
    most, resources, threads = _room(name, settings)
    least = settings.serve.min_replicas
    if name == IDEATE and named_llm(settings):  # one replica keeps one journal
        least = most = 1
    return serve.deployment(
        ModelReplica,
        name=name,
        max_ongoing_requests=LANES * BATCH,
        max_queued_requests=8 * BATCH,
        autoscaling_config={
            "min_replicas": least if stored(workspace, name, settings) else 0,
            "max_replicas": most,
            "target_ongoing_requests": 2 if name == IDEATE else BATCH,
            "look_back_period_s": 15,
            "upscale_delay_s": 30,
            "downscale_delay_s": 300,
            "downscale_to_zero_delay_s": _NEVER,
        },
        ray_actor_options=resources | _environment(threads),
        **_COMMON,
    )


def _room(name: str, settings: Settings) -> tuple[int, dict[str, Any], int]:
    """The most replicas, and each one's resources and threads."""
    options, gpus, cpus = settings.serve, sum(capacity("GPU")), capacity("CPU")
    if gpus and name in _SHARE_OF_ONE_GPU:
        most = options.max_replicas or max(gpus // 2, options.min_replicas)
        return most, {"num_cpus": 0, "num_gpus": 1 if gpus > 1 else _SHARE_OF_ONE_GPU[name]}, 1
    threads = min(max(*cpus, 1), _IDEATOR_THREADS) if name == IDEATE else 1
    cores, total = max(threads, LANES), sum(cpus)
    if not total or (len(cpus) > 1 and total >= _CLUSTER_CPUS):  # the autoscaler adds what is short
        most = options.max_replicas or max(_MOST_CPU_REPLICAS, options.min_replicas)
        return most, {"num_cpus": cores}, threads
    usual = min(total // cores, _MOST_CPU_REPLICAS)
    most = options.max_replicas or max(usual, options.min_replicas)
    share = total / (len(TRAINED_BY) * most)  # on one machine, every replica must fit
    return most, {"num_cpus": min(math.floor(1000 * share) / 1000, 1)}, threads


def _environment(threads: int) -> dict[str, Any]:
    """Serve would replace the job's environment, and with it the code that it brought."""
    job = dict(ray.get_runtime_context().runtime_env)
    variables = _ONE_LOOP | {"OMP_NUM_THREADS": str(threads)} | job.get("env_vars", {})
    return {"runtime_env": job | {"env_vars": variables}}
