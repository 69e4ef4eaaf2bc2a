"""Small real videos and pictures, made by ffmpeg."""

import json
import subprocess


def ffmpeg(*args):
    command = ["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, args)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def make_video(path, *, seconds=2, size="160x90", rate=25, source="testsrc2", options=()):
    """An H.264 video of a lavfi source; `options` are ffmpeg's output options."""
    separator = ":" if "=" in source else "="
    ffmpeg(
        *("-f", "lavfi", "-i", f"{source}{separator}s={size}:r={rate}", "-t", seconds),
        *("-c:v", "libx264", "-preset", "ultrafast", "-pix_fmt", "yuv420p", *options, path),
    )
    return path


def cut_frame(video, second, path):
    ffmpeg("-ss", second, "-i", video, "-frames:v", 1, "-q:v", 2, path)
    return path


def get_video_packets(path):
    """The (offset, size) of each video packet, in file order."""
    entries = ("-select_streams", "v", "-show_entries", "packet=pos,size", "-of", "json")
    output = subprocess.check_output(["ffprobe", "-v", "error", *entries, path])
    return [(int(packet["pos"]), int(packet["size"])) for packet in json.loads(output)["packets"]]
