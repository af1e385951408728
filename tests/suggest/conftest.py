import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread():
    """As in the server. The engine's matrices are too small to share out."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
