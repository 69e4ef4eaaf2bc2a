import hashlib
import io
import os
import pickle
import re
import subprocess
from collections import OrderedDict
from dataclasses import replace

import pytest
import torch
from torchvision.models.video import S3D

from extractors import weights
from extractors.checkpoints import HubCheckpoint, WebCheckpoint
from extractors.errors import ExtractorError, MissingWeightsError
from extractors.network import load_network
from extractors.specs import SPECS, find_spec
from extractors.weights import find_extractor
from tests.support.site import LocalSite, Reply


@pytest.fixture(scope="module")
def checkpoint():
    torch.manual_seed(0)
    torch.save(S3D().state_dict(), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """Makes a loopback server the public source of s3d."""
    monkeypatch.setenv("NEWSREEL_CACHE", str(tmp_path))
    with LocalSite() as site:

        def serve(reply, digest):
            site["/s3d.pth"] = reply
            spec = replace(
                find_spec("s3d"), checkpoint=WebCheckpoint(f"{site.url}/s3d.pth", digest)
            )
            monkeypatch.setattr(weights, "find_spec", lambda _: spec)
            return site

        yield serve


def test_public_weights_are_downloaded_once_and_loaded(serve, checkpoint):
    sha256 = hashlib.sha256(checkpoint).hexdigest()
    site = serve(checkpoint, sha256[:8])
    extractor = find_extractor("s3d")
    assert extractor == find_extractor("s3d")
    assert (extractor.weights, site.paths()) == (f"sha256:{sha256}", ["/s3d.pth"])
    expected = torch.load(io.BytesIO(checkpoint))["features.0.0.0.weight"]
    assert torch.equal(next(load_network(extractor).parameters()), expected)


def test_a_download_can_be_checked_by_its_git_blob_id(serve):
    blob = subprocess.check_output(["git", "hash-object", "--stdin"], input=b"weights").decode()
    serve(b"weights", f"git:{blob.strip()}")
    assert find_extractor("s3d").file.read_bytes() == b"weights"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(b"<html>Sign in</html>"), "published hash"),
        (Reply(b"weights", cut_after=3), "did not download"),
        (Reply(status=404), "404"),
    ],
)
def test_a_bad_download_is_an_error_and_is_not_kept(serve, tmp_path, reply, cause):
    serve(reply, hashlib.sha256(b"weights").hexdigest()[:8])
    with pytest.raises(MissingWeightsError, match=rf"{cause}.*extract\.weights\.s3d=FILE"):
        find_extractor("s3d")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_weights_with_no_public_address_must_be_supplied():
    with pytest.raises(MissingWeightsError, match="no public address"):
        find_extractor("s3d_howto100m")


class NotATensor:
    pass


class CreatesDirectory:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


class Torch03Tensor:
    """Pickles as torch 0.3 pickled a tensor."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __reduce_ex__(self, protocol):
        return torch._utils._rebuild_tensor, self.tensor.__reduce_ex__(protocol)[1][:4]


def save_old_format(content, file):
    torch.save(content, file, _use_new_zipfile_serialization=False)


@pytest.mark.parametrize("wrap", [torch.clone, torch.nn.Parameter, Torch03Tensor])
@pytest.mark.parametrize("device", [b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0"])
def test_checkpoint_from_before_torch_1_6_is_loaded(tmp_path, checkpoint, wrap, device):
    # Files of that time have no batch counters either.
    state = torch.load(io.BytesIO(checkpoint))
    state = {key: tensor for key, tensor in state.items() if tensor.is_floating_point()}
    save_old_format(OrderedDict((key, wrap(state[key])) for key in state), buffer := io.BytesIO())
    file = tmp_path / "old.pth"
    file.write_bytes(buffer.getvalue().replace(b"X\x03\0\0\0cpu", device))
    network = load_network(find_extractor("s3d", str(file)))
    assert torch.equal(next(network.parameters()), state["features.0.0.0.weight"])


@pytest.mark.parametrize("save", [torch.save, save_old_format, pickle.dump])
def test_code_in_a_checkpoint_does_not_run(tmp_path, save):
    with (file := tmp_path / "code.pth").open("wb") as stream:
        save({"weight": CreatesDirectory(str(tmp_path / "created"))}, stream)
    with pytest.raises(ExtractorError, match="is not a checkpoint of s3d"):
        load_network(find_extractor("s3d", str(file)))
    assert list(tmp_path.iterdir()) == [file]


def test_hub_checkpoints_are_pinned_to_a_commit():
    urls = [str(spec.checkpoint) for spec in SPECS if isinstance(spec.checkpoint, HubCheckpoint)]
    assert urls
    assert all(re.search(r"/resolve/[0-9a-f]{40}/", url) for url in urls)


@pytest.mark.parametrize("save", [torch.save, save_old_format])
@pytest.mark.parametrize(
    "content", [{"other.weight": torch.zeros(1)}, {"code": NotATensor()}, b"", b"junk"]
)
def test_a_file_that_is_not_the_checkpoint_is_refused(tmp_path, content, save):
    file = tmp_path / "wrong.pth"
    file.write_bytes(content) if isinstance(content, bytes) else save(content, file)
    with pytest.raises(ExtractorError, match="is not a checkpoint of s3d"):
        load_network(find_extractor("s3d", str(file)))
