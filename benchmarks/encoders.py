"""Papers a second on one core for each encoder runtime, and how closely they agree.

python -m benchmarks.encoders PAPERS.parquet
"""

import sys
import time

import pandas as pd
import torch

from raysys.config.settings import MINILM
from raysys.corpus.clean.text import paper_text
from raysys.forecast.embeddings.encoder import load_encoder


def main(source: str) -> None:
    torch.set_num_threads(1)
    papers = pd.read_parquet(source).sample(128, random_state=0)
    texts = list(map(paper_text, papers["title"], papers["abstract"]))
    vectors = []
    for runtime in ("torch", "int8", "int8-brief"):
        encoder = load_encoder(MINILM, runtime)
        started = time.monotonic()
        vectors.append(encoder.encode(texts))
        rate, cosine = len(texts) / (time.monotonic() - started), (vectors[0] * vectors[-1]).sum(1)
        print(f"{runtime}: {rate:.1f} papers/s")
        print(f"  cosine with torch's: mean {cosine.mean():.3f}, least {cosine.min():.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
