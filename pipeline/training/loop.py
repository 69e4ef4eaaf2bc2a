"""The training loop of every model, as one rank runs it."""

import time
from collections.abc import Mapping
from statistics import fmean

import numpy as np
import torch
from lightning.fabric import Fabric
from lightning.fabric.loggers.tensorboard import TensorBoardLogger

from pipeline.errors import UserError
from pipeline.progress import console
from pipeline.training.checkpoints import Checkpoint, save_checkpoint
from pipeline.training.corpus import Corpus
from pipeline.training.data import Batch, Collator, plan_steps
from pipeline.training.features import names_of
from pipeline.training.inference import load_model, predict_all
from pipeline.training.loader import load_steps
from pipeline.training.models.text import TINY
from pipeline.training.optimization import accumulate_gradients, build_optimizer, rate_factor
from pipeline.training.ranks import gather, on_first_rank
from pipeline.training.runs import Progress, Run
from pipeline.training.scoring import Scorer, headline_score
from shards import DatasetError
from shards.s3 import StorageError


def fit(run: Run, train: Corpus, dev: Corpus, fabric: Fabric) -> Progress:
    """Train from the run's last checkpoint to the end."""
    trainer = Trainer(fabric, run, train, dev)
    try:
        trainer.fit()
    except (DatasetError, StorageError) as error:
        trainer.save()  # It comes between steps, so nothing is half done.
        raise DatasetError(f"{error} Training is saved; the same command resumes it.") from error
    finally:
        trainer.board.finalize("finished")
    return trainer.progress


class Trainer:
    def __init__(self, fabric: Fabric, run: Run, train: Corpus, dev: Corpus) -> None:
        self.fabric, self.run, self.train, self.dev = fabric, run, train, dev
        self.settings = run.record.settings
        checkpoint = Checkpoint(run.last)
        self.model, tokenizer = load_model(run, checkpoint)
        self.optimizer = build_optimizer(self.model.to(fabric.device), self.settings)
        checkpoint.restore(self.optimizer)
        self.progress = Progress.model_validate(checkpoint.progress or {})
        if self.progress.snapshot != run.record.snapshot:  # Other samples: begin the epoch again.
            self.progress.snapshot, self.progress.step_in_epoch = run.record.snapshot, 0
            # Scores on another dev split cannot be compared.
            self.progress.best_score, self.progress.scores_without_gain = None, 0
        self.collate = Collator(tokenizer, run.record.features, self.settings)
        self.scorer: Scorer | None = None
        self.board = TensorBoardLogger(run.folder, name="", version="tensorboard")
        self.saved_at = time.monotonic()

    def fit(self) -> None:
        settings, progress = self.settings, self.progress
        if progress.step:
            self._say(f"Resuming {self.run.name} at step {progress.step:,}.")
        while not self._done():
            figures = self._train_epoch()
            epoch = progress.epoch + 1
            validating = epoch % settings.validate_every == 0 or epoch == settings.epochs
            if validating:
                figures |= self._validate(epoch)
            progress.epoch, progress.step_in_epoch = epoch, 0
            if validating and not self._done():
                self.save()
            listed = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
            self._say(f"Epoch {epoch} of {settings.epochs}: {listed}")

    def save(self) -> None:
        progress = self.progress.model_dump()
        on_first_rank(
            self.fabric,
            lambda: save_checkpoint(self.run.last, self.model, self.optimizer, progress),
        )
        self.saved_at = time.monotonic()

    def _done(self) -> bool:
        out_of_patience = self.progress.scores_without_gain >= self.settings.patience
        return out_of_patience or self.progress.epoch >= self.settings.epochs

    def _train_epoch(self) -> dict[str, float]:
        settings, progress = self.settings, self.progress
        self.model.train()
        self.model.text.requires_grad_(not self._text_is_frozen())
        rng = np.random.default_rng([settings.seed, progress.epoch])
        bucket = settings.reads_source
        steps = plan_steps(self.train.lengths, settings.batch_size, rng, bucket=bucket)
        collate = self.collate.for_training(progress.epoch, self.fabric.device)
        remaining, label = steps[progress.step_in_epoch :], f"Epoch {progress.epoch + 1}"
        losses = []
        for share in load_steps(self.fabric, self.train, remaining, collate, label):
            losses.append(self._step(share, len(steps)))
            if gather(self.fabric, time.monotonic() - self.saved_at)[0] >= settings.checkpoint_s:
                self.save()
        return {"loss": fmean(losses)} if losses else {}

    def _text_is_frozen(self) -> bool:
        settings = self.settings
        untrained = settings.text_weights == "random" or settings.text_model == TINY
        worth_keeping = bool(settings.text_from) or not untrained
        others_learn = bool(self.run.record.features)
        return worth_keeping and others_learn and self.progress.epoch < settings.freeze_epochs

    def _step(self, share: list[Batch], steps_per_epoch: int) -> float:
        settings, progress = self.settings, self.progress
        # Dropout follows from the step, so a checkpoint needs no generator's state.
        seeds = np.random.SeedSequence([settings.seed, progress.step, self.fabric.global_rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        losses = accumulate_gradients(self.fabric, self.model, share)
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), settings.clip_norm).item()
        if not np.isfinite(norm):
            raise UserError(
                f"Training diverged at step {progress.step + 1}. Lower train.learning_rate."
            )
        factor = rate_factor(progress.step + 1, steps_per_epoch, settings)
        for group in self.optimizer.param_groups:
            group["lr"] = factor * group["peak_lr"]
        self.optimizer.step()
        self.optimizer.zero_grad()
        progress.step += 1
        progress.step_in_epoch += 1
        self._log("loss", losses)
        self._log("optimizer", {"rate": factor * settings.learning_rate, "gradient_norm": norm})
        return sum(losses.values())

    def _validate(self, epoch: int) -> dict[str, float]:
        predictions = predict_all(self.fabric, self.model, self.dev, self.collate)
        frame_names = names_of("frame", self.run.record.features)
        self.scorer = self.scorer or Scorer(self.dev, self.settings.task, frame_names)
        scores = {name: m.value() for name, m in self.scorer.measure(predictions).items()}
        self._log("dev", scores)

        progress = self.progress
        name, score = headline_score(scores)
        best = -np.inf if progress.best_score is None else progress.best_score
        if score >= best:  # On a tie the later model wins: its cover head has learnt for longer.
            on_first_rank(self.fabric, lambda: save_checkpoint(self.run.best, self.model))
            progress.best_epoch, progress.best_score = epoch, score
        progress.scores_without_gain = 0 if score > best else progress.scores_without_gain + 1
        return {f"dev {name}": score}

    def _log(self, group: str, values: Mapping[str, float]) -> None:
        if self.fabric.is_global_zero:
            named = {f"{group}/{name}": value for name, value in values.items()}
            self.board.log_metrics(named, self.progress.step)

    def _say(self, line: str) -> None:
        # Not through `logging`, which a spawned rank has not set up.
        if self.fabric.is_global_zero:
            console.print(line, markup=False, highlight=False)
