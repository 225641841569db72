import pytest

from tests.review.serving import chromium, find_chromium


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright")
    if not find_chromium():
        pytest.skip("needs Chromium")
    with chromium() as opened:
        yield opened
