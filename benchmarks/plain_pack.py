"""Packs a DATA folder's extracted articles the plain way, with no index and no checksums.

python -m benchmarks.plain_pack DATA OUT
"""

import json
import os
import sqlite3
import sys
from pathlib import Path

import numpy as np
import webdataset

FIELDS = (
    *("key", "source_id", "url", "site", "language", "published"),
    *("title", "abstract", "body", "duration_s"),
)


def main(data: Path, out: Path) -> None:
    def array(recipe: str, digest: str) -> np.ndarray:
        with np.load(data / f"features/{recipe}/{digest[:2]}/{digest}.npz") as archive:
            return archive["array"]

    db = sqlite3.connect(data / "ledger.sqlite")
    db.row_factory = sqlite3.Row
    [recipes] = db.execute("SELECT value FROM memory WHERE name = 'recipes'").fetchone()
    out.mkdir()
    with webdataset.ShardWriter(f"{out}/%05d.tar", maxsize=256e6, verbose=0) as writer:
        for row in db.execute("SELECT * FROM articles ORDER BY published_s"):
            cover, cosines = row["cover_digest"], []
            sample = {"cover.jpg": (data / f"covers/{cover[:2]}/{cover}.jpg").read_bytes()}
            for member, recipe in json.loads(recipes)["arrays"].items():
                rows = sample[f"{member}.npy"] = array(recipe, row["video_digest"])
                if member.startswith("frame."):
                    [vector] = array(recipe, cover)
                    sample[f"{member.replace('frame', 'cover', 1)}.npy"] = vector
                    a, b = rows.astype(np.float32), vector.astype(np.float32)
                    cosines.append(a @ b / np.linalg.norm(a, axis=1) / np.linalg.norm(b))
            labels = np.mean(cosines, axis=0).clip(0, 1)
            fields = {name: row[name] for name in FIELDS} | {"best_frame": int(labels.argmax())}
            writer.write(sample | {"__key__": row["key"], "json": fields, "labels.npy": labels})
    os.sync()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
