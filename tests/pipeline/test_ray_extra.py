import runpy
import sys
from importlib.util import find_spec

import pytest

from pipeline.errors import UserError


@pytest.mark.parametrize(
    ("python_version", "expected"),
    [((3, 14, 0), r"pip install 'newsreel\[ray\]'"), ((3, 15, 0), "needs Python 3.14")],
)
def test_missing_ray_error_depends_on_python_version(monkeypatch, python_version, expected):
    source_path = find_spec("pipeline.cluster").origin
    with monkeypatch.context() as patch, pytest.raises(UserError, match=expected):
        patch.setitem(sys.modules, "ray", None)
        patch.setattr(sys, "version_info", python_version)
        runpy.run_path(source_path)
