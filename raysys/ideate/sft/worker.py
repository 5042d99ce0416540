"""What each Ray Train worker runs for SFT."""

import json
import math
import tempfile
from pathlib import Path

import pyarrow as pa

from raysys.config.alignment import PolicySettings, SftSettings
from raysys.errors import UserError
from raysys.ideate.policy.adapters import write_policy
from raysys.llm.generation.adapter import CONFIG, WEIGHTS, Adapter
from raysys.runtime.models import attention_for_training, load_causal_lm, precision
from raysys.runtime.running import Shared
from raysys.runtime.training import RunFolders, Workers

LOSSES = "losses.json"


def batching(options: SftSettings, workers: int) -> tuple[int, int]:
    """Pairs in one worker's pass, and its passes in a step."""
    share = math.ceil(options.batch_size / workers)
    size = min(options.micro_batch_size, share)
    return size, math.ceil(share / size)


def run_worker(
    policy: PolicySettings,
    options: SftSettings,
    examples: Shared[tuple[pa.Table, pa.Table]],
    workers: Workers,
    folders: RunFolders,
) -> None:
    """`examples` are those for training and for validation."""
    import datasets
    import huggingface_hub.constants
    import peft
    import safetensors.torch
    import torch
    import trl

    from raysys.ideate.policy.prompt import PolicyPrompt
    from raysys.ideate.sft.checkpoints import CheckpointCallback

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # TRL reports each trainer it makes
    on_gpu, (size, passes) = workers.device == "cuda", batching(options, workers.count)
    attention = attention_for_training(workers.device, precision(workers.device))
    base = load_causal_lm(policy.model, workers.device, "--policy-model", **attention)
    torch.manual_seed(options.seed)
    with tempfile.TemporaryDirectory() as local:
        config = trl.SFTConfig(
            output_dir=local,
            completion_only_loss=True,
            max_length=None,
            num_train_epochs=options.epochs,
            per_device_train_batch_size=size,
            per_device_eval_batch_size=size,
            gradient_accumulation_steps=passes,
            learning_rate=options.learning_rate,
            lr_scheduler_type="cosine",
            weight_decay=options.weight_decay,
            optim="adamw_torch",
            seed=options.seed,
            use_cpu=not on_gpu,
            bf16=precision(workers.device) == torch.bfloat16,
            gradient_checkpointing=on_gpu,
            ddp_find_unused_parameters=False,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        lora = peft.LoraConfig(
            r=options.lora_rank,
            lora_alpha=options.lora_alpha,  # type: ignore[arg-type]
            lora_dropout=options.lora_dropout,
            target_modules="all-linear",
            task_type="CAUSAL_LM",
        )
        train, validation = map(datasets.Dataset, examples.value)
        trainer = trl.SFTTrainer(
            peft.get_peft_model(base, lora),
            config,
            train_dataset=train,
            eval_dataset=validation,
            processing_class=PolicyPrompt(policy).tokenizer,
        )
        before = trainer.evaluate()["eval_loss"]  # a new adapter changes nothing
        resuming = CheckpointCallback(trainer, folders, options.checkpoint_seconds)
        trainer.train(resuming.start(Path(local)))
        after = trainer.evaluate()["eval_loss"]
        if not math.isfinite(after):
            raise UserError("Training diverged: lower sft.learning_rate.")
        if trainer.is_world_process_zero():
            trainer.model.save_pretrained(local, save_embedding_layers=False)
            tensors = safetensors.torch.load_file(Path(local, WEIGHTS))
            adapter = Adapter.of(Path(local, CONFIG).read_bytes(), tensors)
            write_policy(folders.out, policy, adapter)
            folders.out.write(LOSSES, json.dumps({"base": before, "sft": after}).encode())
