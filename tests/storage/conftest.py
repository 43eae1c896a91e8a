import pytest

from tests.storage.old_store import empty_store


@pytest.fixture(params=["sqlite", "postgresql"])
def kind(request):
    return request.param


@pytest.fixture
def url(kind, tmp_path):
    with empty_store(kind, tmp_path) as made:
        yield made
