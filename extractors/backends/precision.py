"""Verifies a reduced precision against float32 on real inputs, and raises it where it fails."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from extractors.backends import Model, Pixels, Rows, cosines

log = logging.getLogger(__name__)

Precision = Literal["int8", "bf16", "fp16", "fp32"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)  # In ascending order.

MIN_COSINE = 0.998  # Of every compared row with its float32 row.
# The first batch can be a single cover or a black frame, so the comparison may span batches.
MIN_COMPARED_ROWS = 4
MAX_OVERFLOW_COUNT = 10  # Beyond this, running batches twice costs more than it saves.

# OpenVINO runs int8, and is faster in float32 than torch is in a half precision on a CPU.
_NEXT_HIGHER: dict[Precision, Precision] = {"int8": "fp32", "bf16": "fp16", "fp16": "fp32"}


class CheckedNetwork:
    """One network in the lowest precision, from `precision` up, that agrees with float32.

    `load_models` returns one model per worker, and is called at most once per precision.
    """

    def __init__(
        self, name: str, precision: Precision, load_models: Callable[[Precision], Sequence[Model]]
    ) -> None:
        self.name = name
        self.precision = precision
        self.lowest_used: Precision = "fp32"  # Of the rows that were returned.
        self._load_models = load_models
        self._models = {precision: load_models(precision)}
        self.workers: list[Model] = [
            _WorkerModel(self, index, model.batch_size)
            for index, model in enumerate(self._models[precision])
        ]
        self._compared_row_count = 0
        self._overflow_count = 0
        self._lock = threading.Lock()

    def _get_model(self, precision: Precision, worker_index: int) -> Model:
        if precision not in self._models:
            with self._lock:
                if precision not in self._models:
                    self._models[precision] = self._load_models(precision)
        return self._models[precision][worker_index]

    def run_batch(self, worker_index: int, inputs: Sequence[Pixels]) -> Rows:
        expected = None
        while (precision := self.precision) != "fp32":
            rows = self._get_model(precision, worker_index)(inputs)
            is_finite = bool(np.isfinite(rows).all())
            with self._lock:
                is_verified = (
                    precision == self.precision and self._compared_row_count >= MIN_COMPARED_ROWS
                )
            if is_verified and not is_finite:
                self._count_overflow(precision)
                break
            if not is_verified:
                if expected is None:
                    expected = self._get_model("fp32", worker_index)(inputs)
                if not self._verify_rows(precision, rows, expected):
                    continue
            with self._lock:
                self.lowest_used = min(self.lowest_used, precision, key=PRECISIONS.index)
            return rows
        return self._get_model("fp32", worker_index)(inputs) if expected is None else expected

    def _verify_rows(self, precision: Precision, rows: Rows, expected: Rows) -> bool:
        if not np.isfinite(rows).all():
            self._raise_precision(precision, "its output is not finite")
            return False
        # Two zero vectors agree, although their cosine is 0.
        differs = (rows != expected).any(axis=1)
        cosine = cosines(rows, expected).min(where=differs, initial=1)
        if not cosine >= MIN_COSINE:
            cause = f"its cosine to fp32 is {cosine:.4f}, under {MIN_COSINE}"
            self._raise_precision(precision, cause)
            return False
        with self._lock:
            if precision == self.precision:
                self._compared_row_count += len(rows)
        return True

    def _count_overflow(self, precision: Precision) -> None:
        with self._lock:
            self._overflow_count += 1
            count = self._overflow_count
        if count == 1:
            log.warning("%s overflowed in %s; such batches run in fp32.", self.name, precision)
        elif count >= MAX_OVERFLOW_COUNT:
            self._raise_precision(precision, f"{count} batches overflowed")

    def _raise_precision(self, failed: Precision, cause: str) -> None:
        with self._lock:
            if failed != self.precision:  # Another worker has raised it already.
                return
            self.precision = _NEXT_HIGHER[failed]
            self._compared_row_count = self._overflow_count = 0
            log.warning(
                "%s runs in %s, not %s: in %s %s.", self.name, self.precision, failed, failed, cause
            )


@dataclass(frozen=True, slots=True)
class _WorkerModel:
    network: CheckedNetwork
    index: int
    batch_size: int

    def __call__(self, inputs: Sequence[Pixels]) -> Rows:
        return self.network.run_batch(self.index, inputs)
