"""The files that take the product to a cluster."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.cli.inprocess import run
from tests.support import ROOT


def test_the_cluster_fits_rays_schema_scales_from_nothing_and_opens_no_port():
    from ray.autoscaler._private.util import validate_config

    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    validate_config(config)
    with pytest.raises(Exception, match="max_worker"):
        validate_config(config | {"max_worker": 1})
    kinds = config["available_node_types"]
    assert [kinds[name]["min_workers"] for name in ("cpu", "gpu")] == [0, 0]
    assert all(kind["node_config"]["SecurityGroupIds"] for kind in kinds.values())
    assert config["provider"]["use_internal_ips"]
    assert "0.0.0.0" not in json.dumps(config)


def test_rays_autoscaler_starts_the_gpu_node_only_for_gpu_work():
    from ray.autoscaler.v2.instance_manager.config import NodeTypeConfig
    from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
    from ray.autoscaler.v2.utils import ResourceRequestUtil

    kinds = yaml.safe_load((ROOT / "cluster.yaml").read_text())["available_node_types"]
    configs = {
        n: NodeTypeConfig(n, 0, kinds[n]["max_workers"], resources=kinds[n]["resources"])
        for n in ("cpu", "gpu")
    }

    def started(bundle, count):
        demand = ResourceRequestUtil.group_by_count([ResourceRequestUtil.make(bundle)] * count)
        request = SchedulingRequest(False, configs, resource_requests=demand)
        reply = ResourceDemandScheduler().schedule(request)
        return {launch.instance_type: launch.count for launch in reply.to_launch}

    assert started({"CPU": 1}, 300) == {"cpu": 8}
    assert started({"GPU": 1}, 8) == {"gpu": 1}


@pytest.mark.parametrize("node", ["head", "worker"])
def test_nodes_start_ray_without_the_limits_that_ray_up_exports(tmp_path, node):
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    exported = {"OMP_NUM_THREADS": "1", "RAY_OVERRIDE_RESOURCES": "{}", "HOME": str(tmp_path)}
    script = "ray() { export; }; " + config[f"{node}_start_ray_commands"][-1]
    seen = subprocess.run(
        ["bash", "-c", script], env=exported, capture_output=True, text=True
    ).stdout
    assert ("HOME" in seen, "OMP_NUM_THREADS" in seen) == (True, False)
    assert ("RAY_OVERRIDE_RESOURCES" in seen) == (node == "head")


@pytest.mark.parametrize("flags", [(), ("-w", "mine")])
def test_a_job_is_refused_a_workspace_that_ray_would_delete(tmp_path, monkeypatch, flags):
    from ray._private.runtime_env.working_dir import WorkingDirPlugin

    copies = Path(WorkingDirPlugin(str(tmp_path / "runtime_resources"), None)._resources_dir)
    (folder := copies / "_ray_pkg_0").mkdir(parents=True)
    monkeypatch.chdir(folder)
    refused = run("ingest", "demo", *flags)
    assert (refused.exit_code, "s3://" in refused.stderr, list(folder.iterdir())) == (2, True, [])


def test_the_docs_never_let_serve_run_start_ray():
    for page in (ROOT / "serve_config.yaml", ROOT / "README.md", *ROOT.glob("docs/*.md")):
        assert "serve run serve_config" not in page.read_text()


def test_the_serve_config_fits_rays_schema():
    from ray.serve.schema import ServeDeploySchema

    config = yaml.safe_load((ROOT / "serve_config.yaml").read_text())
    assert ServeDeploySchema.model_validate(config).http_options.host == "127.0.0.1"


def test_a_job_uploads_all_of_the_code_and_nothing_else(tmp_path):
    from ray._private.runtime_env.packaging import create_package

    clone = tmp_path / "clone"
    for name in ("raysys", "jobs"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    code = {str(file.relative_to(clone)) for file in clone.rglob("*") if file.is_file()}
    shutil.copy(ROOT / ".rayignore", clone)
    for name in (".env", "papers.csv", "w/journal/1.json", "jobs/.env", "jobs/key", "raysys/a.csv"):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        (clone / name).write_text("private")
    create_package(str(clone), tmp_path / "sent.zip", include_gitignore=True)
    sent = {name for name in zipfile.ZipFile(tmp_path / "sent.zip").namelist() if name[-1] != "/"}
    assert sent == code - {"jobs/runtime_env.yaml", "jobs/head.sh"}


def test_each_job_is_its_command_with_its_exit_code(tmp_path):
    from typer.main import get_command

    from raysys.cli.main import app

    scripts = {file.stem.replace("_", "-"): file for file in (ROOT / "jobs").glob("*.py")}
    assert get_command(app).commands.keys() - scripts.keys() == {
        *("review", "ideate", "serve", "mcp", "settings", "search", "update")
    }
    assert all(f'job("{name}")' in file.read_text() for name, file in scripts.items())
    for name, code in (("status", 0), ("extract", 2)):
        arguments = [sys.executable, scripts[name], "-w", tmp_path, "--json"]
        result = subprocess.run(arguments, capture_output=True, check=False)
        assert (result.returncode, "error" in json.loads(result.stdout)) == (code, bool(code))
