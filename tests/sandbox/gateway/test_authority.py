from concurrent.futures import ThreadPoolExecutor

import pytest

from nightcrew.domain.errors import Halt
from nightcrew.sandbox.gateway.authority import Authority


def test_workers_that_start_together_share_one_private_authority(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        loaded = list(threads.map(Authority.load, [tmp_path / "ca"] * 8))

    assert len({authority.fingerprint for authority in loaded}) == 1
    assert b"PRIVATE" not in loaded[0].certificate_pem
    assert [file.stat().st_mode & 0o777 for file in (tmp_path / "ca").iterdir()] == [0o600]


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "authority.pem").write_text("oops")
    with pytest.raises(Halt, match=r"authority\.pem is damaged"):
        Authority.load(tmp_path)
