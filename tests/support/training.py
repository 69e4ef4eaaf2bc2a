"""Trains and evaluates tiny models in the test's own process."""

import json

from safetensors.numpy import load_file
from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.config import Config
from pipeline.stages import evaluate as evaluate_stage
from pipeline.stages import train as train_stage


def configure(preset="tiny", **settings):
    return Config(train={"preset": preset, **settings})


def train(data, preset="tiny", **settings):
    return train_stage.train(data, configure(preset, **settings), "cpu")


def evaluate(data, *, settings=None, **options):
    return evaluate_stage.evaluate(data, configure(**settings or {}), "cpu", **options)


def run_command(*args):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def weights_of(summary):
    return load_file(summary.run.best)


def predictions_of(summary, split="test"):
    lines = (summary.run_dir / f"predictions-{split}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]
