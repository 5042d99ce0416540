import pyarrow as pa
import pytest

from raysys.llm.client import LlmClient
from raysys.llm.specs import named_llm
from raysys.runtime.running import dataset_of
from raysys.workspace.store import Workspace
from tests.llm.questions import QUESTION
from tests.support import choices


@pytest.fixture
def ask(cluster, server, tmp_path):
    """Asks about each text, and returns the outcomes in the same order."""

    def run(texts, workspace=tmp_path / "workspace", **settings):
        given = {"llm__model": "openai:m", "llm__base_url": server.url, "calls__poll_seconds": 0.01}
        resolved = choices(**given | settings).resolve()
        run.engine = LlmClient(Workspace(workspace), resolved, "test")
        rows = dataset_of(pa.table({"place": range(len(texts)), "text": texts}))
        run.answers = run.engine.ask(named_llm(resolved), QUESTION, rows, ["place"])
        run.usage = run.engine.finish().to_json()
        outcomes = run.answers.table().sort_by("place").to_pylist()
        assert [outcome["place"] for outcome in outcomes] == list(range(len(texts)))
        return outcomes

    return run
