import shutil
import threading
from contextlib import ExitStack, contextmanager

import pytest

from pipeline.project import open_project
from pipeline.stages.rate import Plan, serve
from tests.pipeline.review.newsroom import SETTINGS, add_video, grey_video


@pytest.fixture(scope="session")
def resampled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resampled")
    with open_project(folder / "data", None, SETTINGS, mode="create") as project:
        add_video(project, grey_video(folder / "grey.mp4"))
    return folder / "data"


@pytest.fixture
def project(resampled, tmp_path):
    """It has one stored video, and no articles yet."""
    with open_project(shutil.copytree(resampled, tmp_path / "data")) as project:
        yield project


@pytest.fixture
def start_rating(project):
    """Serves a study on a free loopback port until the test ends."""

    @contextmanager
    def running(plan):
        with serve(project, plan, "127.0.0.1", 0) as serving:
            thread = threading.Thread(target=serving.server.serve_forever, args=(0.01,))
            thread.start()
            yield serving
            serving.server.shutdown()
            thread.join()

    with ExitStack() as stack:
        yield lambda **plan: stack.enter_context(running(Plan(**plan)))
