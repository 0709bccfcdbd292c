import pytest
from app import app
from fastapi.testclient import TestClient

client = TestClient(app)


@pytest.mark.parametrize("n", range(300))
def test_embed(n):
    response = client.post("/embed", json={"texts": ["hello world " * (n % 10 + 1)]})
    assert len(response.json()["vectors"][0]) == 384
