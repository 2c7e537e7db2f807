import subprocess
import sys

import pytest
import torch
from hypothesis import HealthCheck, settings

from graphnet_cli.run.readings import Readings

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=150, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=3000)
settings.load_profile("quick")
torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("torch sees no GPU")


@pytest.fixture(autouse=True)
def seeded_in_a_scratch_folder(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


@pytest.fixture(scope="session")
def room_for_a_process():
    """For a test that starts a process on the GPU, which the tests' own process holds."""
    torch.ones(1, device="cuda")
    code = "import torch; torch.ones(1, device='cuda')"
    if b"busy or unavailable" in subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).stderr:
        pytest.skip("the GPU admits only one process")


@pytest.fixture(params=["as on a CPU", "as on a GPU"])
def readings(request, monkeypatch):
    """The measurements' general forms, which a GPU uses, give real figures on a CPU too."""
    monkeypatch.setattr(Readings, "are_free", request.param == "as on a CPU")
    return Readings(torch.device("cpu"))
