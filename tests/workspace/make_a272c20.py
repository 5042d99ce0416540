"""Makes format-1-a272c20.tar.xz. Run it with a checkout of a272c20 as the only PYTHONPATH.

The archive holds a `workspace` with every artefact, its two tiny `models`, `settings.yaml`,
`drafts.csv`, and `commands.json`: each command's arguments and what it printed with --json.
"""

import json
import os
import re
import shutil
import tarfile
from pathlib import Path

from tests.cli.inprocess import document
from tests.llm import server as openai
from tests.services.world import KEYS, running

ARCHIVE = Path(__file__).resolve().with_name("format-1-a272c20.tar.xz")
# Recipes hold a model folder's path and file times, and a server's address.
HOME, MODIFIED, PORT = Path("/tmp/raysys-a272c20"), 1_700_000_000, 28415
SETTINGS = {
    "fame": {"steps": 10, "hidden_dim": 16, "latent_dim": 8, "topic_dim": 8, "time_dim": 4},
    "kernel": {"landmarks": 32},
    "networks": {"steps": 5},
    "boosting": {"trees": 5},
    "prompted": {"hints": 3},
    "graph": {"top_k": 1},
    "backtest": {
        "forecasters": ["default", "ridge", "llm"],
        "cutoffs": "2021..2022",
        "seeds": 1,
        "resamples": 100,
    },
    "sweep": {"divisions": 1, "trials": 2, "windows": 2},
    "sample": {"classes": "quantile"},
    "pick": {"papers": 2},
    "reward": {"model": f"{HOME}/models/reward", "epochs": 1, "lora_rank": 2},
    "evaluation": {"probe_pairs": 5, "zero_shot": ["openai:gpt-4.1-nano"]},
    "policy": {"model": f"{HOME}/models/policy"},
    "sft": {"pairs": 32, "micro_batch_size": 8, "learning_rate": 0.01, "lora_rank": 2},
    "rl": {"steps": 2, "max_tokens": 40, "learning_rate": 0.01},
    "judge": {"goals": 4, "audit_goals": 2, "max_tokens": 40},
    "ideate": {"samples": 4, "max_tokens": 16},
}
CONFIG = ["--config", "settings.yaml"]
SERVER = ["--base-url", f"http://127.0.0.1:{PORT}/v1"]
ASKING = [*CONFIG, "--llm", "openai:gpt-4.1-mini", *SERVER]
COMMANDS = {
    "ingest": ["ingest", "demo:240", *CONFIG],
    "embed": ["embed", *CONFIG],
    "graph": ["graph", "--graphml", "graph.graphml", *ASKING],
    "backtest": ["backtest", *ASKING],
    "fit": ["fit", *CONFIG],
    "forecast": ["forecast", "demo:240", "--score", "drafts.csv", *ASKING],
    "sweep": ["sweep", *CONFIG],
    "study": ["study", *CONFIG],
    "sample": ["sample", *ASKING],
    "pick-prompt": ["pick-prompt", *ASKING],
    "extract": ["extract", *ASKING],
    "train-reward": ["train-reward", *ASKING],
    "sft": ["sft", *ASKING],
    "rl": ["rl", *CONFIG],
    "judge": ["judge", *ASKING],
    "align": ["align", "demo:240", *ASKING],
    "ideate": ["ideate", "Lay out graphs", "-n", "2", *CONFIG],
    "ideate --llm": ["ideate", "Lay out graphs", "-n", "2", *ASKING],
    "score": ["score", "drafts.csv"],
    "score --text": ["score", "--text", "Graph layout with lookup tables"],
    "score --csv": ["score", "drafts.csv", "--csv"],
    "score --goal": ["score", "--goal", "Lay out graphs", "--idea", "w1 w2", "--idea", "w3"],
    "report": ["report", "--score", "drafts.csv"],
    "status": ["status"],
    "settings": ["settings", *CONFIG],
    "align --dry-run": ["align", "demo:240", "--dry-run", *ASKING],
    "graph --dry-run": ["graph", "--dry-run", *CONFIG, "--llm", "openai:gpt-4.1", *SERVER],
}
DRAFTS = """id,title
old,Graph layout with hand-tuned heuristics and lookup tables
new,Graph layout with large language models
"""


def respond(body):
    """Goals and ideas end in words that the tiny models know."""
    kind, seed = body["response_format"]["json_schema"], openai.checksum(json.dumps(body))
    words = " ".join(f"w{(seed >> shift) % 40}" for shift in (0, 6, 12, 18))
    title = re.search(r": \w+ (.+) with (.+)", openai.user_text(body))
    if kind["name"] == "extraction":
        goal, idea = f"Improve {title[1]} {words[:3]}", f"We apply {title[2]} {words}"
        return openai.completion(body, {"research_goal": goal, "idea_description": idea})
    return openai.completion(body)


def signals():
    """In a workspace of its own, since no service knows the synthetic papers."""
    with running(20) as world:
        flags = [f"--set={key}={value}" for key, value in world.settings().items()]
        document("ingest", "arxiv:maps", "-w", "fetched", *flags)
        return document("signals", "-w", "fetched", *flags)


def anonymous(entry):
    if Path(entry.name).name in ("report.html", "tensorboard", "leases"):
        return None
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=MODIFIED, deep=False)


def build():
    from tests.ideate.tiny import tiny_chat_model, tiny_model

    shutil.rmtree(HOME, ignore_errors=True)
    tiny_model(HOME / "models/reward", "qwen3")
    tiny_chat_model(HOME / "models/policy")
    for file in HOME.glob("models/*/*"):
        os.utime(file, (MODIFIED, MODIFIED))
    os.chdir(HOME)
    os.environ.update(KEYS, OPENAI_API_KEY=openai.KEY, CUDA_VISIBLE_DEVICES="")
    Path("settings.yaml").write_text(json.dumps(SETTINGS, indent=2))
    Path("drafts.csv").write_text(DRAFTS)

    openai.free_port = lambda: PORT
    with openai.serving() as server:
        server.respond = respond
        for arguments in COMMANDS.values():
            print(*arguments, flush=True)
            document(*arguments)
        built = {file: file.read_bytes() for file in HOME.glob("workspace/*/manifest.json")}
        calls = len(server.calls)
        recorded = {
            name: {"arguments": arguments, "document": document(*arguments)}
            for name, arguments in COMMANDS.items()
        }
        assert [file for file in built if file.read_bytes() != built[file]] == []
        assert len(server.calls) == calls
    recorded["signals"] = {"arguments": None, "document": signals()}
    Path("commands.json").write_text(json.dumps(recorded))


def pack():
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for name in ("commands.json", "settings.yaml", "drafts.csv", "models", "workspace"):
            archive.add(HOME / name, name, filter=anonymous)


if __name__ == "__main__":
    build()
    pack()
