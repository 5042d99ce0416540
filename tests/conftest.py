import os

import pytest
from hypothesis import settings

from raysys.config.section import MINILM
from tests.llm.server import KEY, serving
from tests.services.world import KEYS
from tests.support import QUICK, planted_papers, write_papers

pytest_plugins = ["tests.cluster", "tests.s3", "tests.released"]

for name in ("RAY_ADDRESS", "OPENAI_API_KEY", "OPENAI_BASE_URL", *KEYS):
    os.environ.pop(name, None)
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test-key",
    AWS_SECRET_ACCESS_KEY="test-secret",
    AWS_DEFAULT_REGION="us-east-1",
    HF_HUB_DISABLE_TELEMETRY="1",
    CUDA_VISIBLE_DEVICES="",
    RAYSYS_CPU_BF16="0",  # so that results agree closely on every CPU
)

settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def encoder():
    from raysys.forecast.embeddings.encoder import load_encoder

    return load_encoder(MINILM, "int8")


@pytest.fixture(scope="session")
def demo(cluster, encoder, tmp_path_factory):
    """A finished forecast of the synthetic field: its workspace and its document. Read only."""
    import raysys

    workspace = tmp_path_factory.mktemp("demo")
    drafts = [
        {"id": "old", "title": "Wildfire detection with hand-written rules and lookup tables"},
        {"id": "new", "title": "Wildfire detection with large language models"},
        {"id": "=1+1", "title": "</script><script>window.ran = 1</script> <img src=x> [bold]maps"},
    ]
    settings = {"backtest.seeds": 2, "fame.steps": 150, "backtest.cutoffs": "2020..2022"}
    settings["fit.audit_papers"] = 20
    return workspace, raysys.run_forecast(
        "demo:600", workspace=workspace, drafts=drafts, settings=settings
    )


@pytest.fixture
def server(monkeypatch):
    """The stand-in for OpenAI. It wants its key, which only the driver's environment has."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving() as running:
        running.key = KEY
        yield running


@pytest.fixture
def planted(tmp_path):
    """A file of papers with their own vectors, so that no encoder is needed."""
    return write_papers(tmp_path / "planted.parquet", planted_papers())


@pytest.fixture
def forecast(cluster, tmp_path):
    import raysys

    def run(source, workspace=tmp_path / "workspace", drafts=None, **settings):
        dotted = {key.replace("__", "."): value for key, value in settings.items()}
        return raysys.run_forecast(
            source, workspace=workspace, drafts=drafts, settings=QUICK | dotted
        )

    return run
