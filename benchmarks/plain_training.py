"""What a user would write with rouge-score and webdataset."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import webdataset
from rouge_score.rouge_scorer import RougeScorer
from torch.nn.functional import cosine_similarity
from torch.nn.utils.rnn import pad_sequence

from benchmarks.mlask_shaped import WIDTHS


def rouge(pairs: Sequence[tuple[str, str]]) -> list[Any]:
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"])
    return [scorer.score(abstract, text) for abstract, text in pairs]


def greedy_oracle(sentences: Sequence[str], abstract: str, count: int) -> list[str]:
    scorer, chosen = RougeScorer(["rougeL"]), []

    def score_with(index: int) -> float:
        summary = " ".join(sentences[each] for each in sorted([*chosen, index]))
        return scorer.score(abstract, summary)["rougeL"].fmeasure

    for _ in sentences[:count]:
        chosen.append(max(set(range(len(sentences))) - set(chosen), key=score_with))
    return [sentences[index] for index in sorted(chosen)]


def batches(shards: list[str], tokenizer: Any, size: int) -> Iterator[Any]:
    """The same tensors as newsreel's loader makes, in the order of the shards."""
    clip_names, frame_names = ([n for n in WIDTHS if kind in n] for kind in ("clip", "frame"))

    def tensors(sample: dict[str, Any]) -> list[torch.Tensor]:
        arrays = {n.removesuffix(".npy"): torch.tensor(a) for n, a in sample.items() if "npy" in n}
        cosines = [
            cosine_similarity(arrays[name].float(), arrays[name.replace("frame", "cover")].float())
            for name in frame_names
        ]
        joined = (torch.hstack([arrays[n] for n in names]) for names in (clip_names, frame_names))
        return [*joined, torch.stack(cosines).mean(0).clamp(0, 1)]

    def collate(samples: list[dict[str, Any]]) -> list[Any]:
        options = {"padding": True, "truncation": True, "return_tensors": "pt"}
        texts = [
            tokenizer([sample["json"][part] for sample in samples], max_length=most, **options)
            for part, most in (("body", 1536), ("abstract", 256))
        ]
        columns = zip(*map(tensors, samples), strict=True)
        return [*texts, *(pad_sequence(column, batch_first=True) for column in columns)]

    return iter(webdataset.WebDataset(shards, shardshuffle=False).decode().batched(size, collate))
