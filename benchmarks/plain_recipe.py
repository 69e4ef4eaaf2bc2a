"""The MLASK paper's recipe, written plainly. It is the baseline, and the reference for accuracy.

Default x264, one decode per extractor, the reference preprocessing, float32, eager, batch 1.
It shares only the networks' definitions with the product.

    python -m benchmarks.plain_recipe TABLE.jsonl OUT NETWORK.pt... [--device cuda]
"""

import argparse
import json
import subprocess
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms import functional as transforms

from extractors.specs import find_spec

FIT = "fps=25,scale=1280:720:force_original_aspect_ratio=decrease,pad=1280:720:-1:-1"
CLIP_FRAMES = {"r2plus1d": 32, "s3d": 32, "s3d_howto100m": 32, "i3d": 16}
BICUBIC = transforms.InterpolationMode.BICUBIC


def decode(video: Path) -> Iterator[np.ndarray]:
    command = ["ffmpeg", "-v", "quiet", "-i", video, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as ffmpeg:
        while frame := ffmpeg.stdout.read(720 * 1280 * 3):
            yield np.frombuffer(frame, np.uint8).reshape(720, 1280, 3)


def resize_clip_frame(name: str, frame: np.ndarray) -> Tensor:
    pixels = torch.tensor(frame).permute(2, 0, 1)[None] / 255
    if name == "r2plus1d":
        return nn.functional.interpolate(pixels, scale_factor=112 / 720, mode="bilinear")[0]
    size = {"s3d": (256, 256), "s3d_howto100m": (224, 224), "i3d": (256, 455)}[name]
    return transforms.center_crop(
        nn.functional.interpolate(pixels, size, mode="bilinear")[0], [224]
    )


def resize_picture(name: str, picture: Image.Image) -> Tensor:
    if name == "vit_b32":
        return transforms.to_tensor(picture.resize((224, 224), Image.Resampling.BILINEAR))
    side, crop = {"efficientnet_b4": (384, 380), "efficientnet_b5": (456, 456)}[name]
    return transforms.to_tensor(
        transforms.center_crop(transforms.resize(picture, [side], BICUBIC), [crop])
    )


@torch.inference_mode()
def feature(name: str, network: nn.Module, pixels: Tensor) -> np.ndarray:
    """`pixels` is in [0, 1], with its colours first."""
    mean, std = torch.tensor(find_spec(name).mean_and_std).reshape(2, 3, *[1] * (pixels.dim() - 1))
    device = next(network.parameters()).device
    return network(((pixels - mean) / std)[None].to(device))[0].cpu().numpy()


def video_rows(
    name: str,
    network: nn.Module,
    video: Path,
    box: Sequence[int] = (0, 0, 1280, 720),
    step: int = 1,
) -> Iterator[np.ndarray]:
    """Every `step`-th row. Frame extractors see the `box` of (x, y, width, height)."""
    frames = decode(video)
    if length := CLIP_FRAMES.get(name):
        while len(clip := [resize_clip_frame(name, f) for f in islice(frames, length)]) == length:
            yield feature(name, network, torch.stack(clip, dim=1))
            for _ in islice(frames, length * (step - 1)):
                pass
        return
    x, y, width, height = box
    for frame in islice(frames, 0, None, 25 * step):
        picture = Image.fromarray(frame[y : y + height, x : x + width])
        yield feature(name, network, resize_picture(name, picture))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("table", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("networks", nargs="+", type=Path, help="whole modules, from torch.save")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--conforming", action="store_true", help="skip resampling")
    args = parser.parse_args()
    networks = {
        path.stem: torch.load(path, args.device, weights_only=False) for path in args.networks
    }

    started = time.perf_counter()
    args.out.mkdir(parents=True)
    for row in map(json.loads, args.table.read_text().splitlines()):
        video = Path(row["video"]) if args.conforming else args.out / f"{row['id']}.mp4"
        if not args.conforming:
            command = ["ffmpeg", "-v", "error", "-nostdin", "-i", row["video"], "-vf", FIT, video]
            subprocess.run(command, check=True)
        for name, network in networks.items():
            np.save(
                args.out / f"{row['id']}.{name}.npy",
                np.stack(list(video_rows(name, network, video))),
            )
            if name not in CLIP_FRAMES:
                cover = resize_picture(name, Image.open(row["cover"]).convert("RGB"))
                np.save(args.out / f"{row['id']}.cover.{name}.npy", feature(name, network, cover))
    print(time.perf_counter() - started)  # The seconds of work, less start-up.


if __name__ == "__main__":
    main()
