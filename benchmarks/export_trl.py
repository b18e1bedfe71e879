"""Check that TRL's own loader and trainers take an export, with SmolLM2-135M for a few steps.

Usage: python -m benchmarks.export_trl EXPORT_FOLDER...      (needs `pip install trl`)
"""

import math
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import trl
from trl.scripts.utils import DatasetConfig, DatasetMixtureConfig, get_dataset

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 2
TRAINERS = {"traces": "SFT", "tools": "SFT", "samples": "KTO", "preferences": "Reward"}


def train(path, kind):
    source = DatasetConfig(path="json", data_files=str(path))
    rows = get_dataset(DatasetMixtureConfig(datasets=[source]))["train"]
    with TemporaryDirectory() as scratch:
        settings = getattr(trl, f"{kind}Config")(
            scratch,
            max_steps=STEPS,
            per_device_train_batch_size=2,
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
            save_strategy="no",
            report_to="none",
        )
        trainer = getattr(trl, f"{kind}Trainer")(MODEL, args=settings, train_dataset=rows)
        loss = trainer.train().training_loss
    assert math.isfinite(loss)
    print(f"{path.name}: {len(rows)} rows, {kind}Trainer, {STEPS} steps, loss {loss:.2f}")


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        for name, kind in TRAINERS.items():
            if (path := Path(folder, f"{name}.jsonl")).stat().st_size:
                train(path, kind)
