"""A trained policy's folder: a PEFT adapter, its prompt and its model card."""

import json
from typing import Any

from raysys.config.alignment import PolicySettings
from raysys.errors import UserError
from raysys.llm.generation.adapter import CONFIG, WEIGHTS, Adapter, vllm_rank
from raysys.workspace.folder import Folder

DETAILS = "policy.json"

_CARD = """\
---
base_model: {model}
library_name: peft
pipeline_tag: text-generation
---

# A generator of research ideas

A LoRA adapter, trained by raysys with {how}. Its ideas are unchecked, and citations are a biased
proxy for worth. `policy.json` has its system message; the goal is the user's message.{context}

```python
import json, pathlib, peft, transformers

folder = pathlib.Path("FOLDER")
policy = json.loads((folder / "policy.json").read_text())["policy"]
chat = [
    {{"role": "system", "content": policy["instructions"]}},
    {{"role": "user", "content": "Your research goal."}},
]
tokenizer = transformers.AutoTokenizer.from_pretrained(policy["model"])
model = peft.AutoPeftModelForCausalLM.from_pretrained(folder)
inputs = tokenizer.apply_chat_template(
    chat, add_generation_prompt=True, enable_thinking=False, return_tensors="pt"
)
tokens = model.generate(**inputs, max_new_tokens=128, do_sample=True, temperature=0.9)
print(tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))
```

In vLLM: `vllm serve MODEL --enable-lora --max-lora-rank {rank} --lora-modules ideator=FOLDER`.
"""
_WITH_CONTEXT = """
It was trained with a blank line after the goal, then `Earlier papers:`, then a line for each paper
in the form `- Title. What it did.`"""


def read_adapter(folder: Folder) -> Adapter:
    import safetensors.torch

    version = _details(folder)["version"]
    return Adapter.of(folder.read(CONFIG), safetensors.torch.load(folder.read(WEIGHTS)), version)


def write_policy(folder: Folder, policy: PolicySettings, adapter: Adapter) -> None:
    import safetensors.torch

    folder.write(CONFIG, adapter.config)
    folder.write(WEIGHTS, safetensors.torch.save(adapter.tensors(), {"format": "pt"}))
    details = {"format": 1, "version": adapter.version, "policy": policy.model_dump(mode="json")}
    folder.write(DETAILS, json.dumps(details, indent=2).encode())
    how = "supervised fine-tuning" + (
        f" and {adapter.version:,} steps of GRPO on predicted citations" if adapter.version else ""
    )
    card = _CARD.format(
        model=json.dumps(policy.model),
        how=how,
        rank=vllm_rank(adapter.rank),
        context=_WITH_CONTEXT if policy.context_papers else "",
    )
    folder.write("README.md", card.encode())


def read_policy(folder: Folder) -> PolicySettings:
    return PolicySettings.model_validate(_details(folder)["policy"])


def _details(folder: Folder) -> dict[str, Any]:
    for name in (DETAILS, CONFIG, WEIGHTS):
        if not folder.exists(name):
            raise UserError(
                f"{folder} has no {name}, so is not a whole policy: "
                "copy all of its folder, or run `raysys rl`."
            )
    return dict(json.loads(folder.read(DETAILS)))
