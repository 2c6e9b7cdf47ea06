import os

from lab.image.assemble import contents_mib


def test_a_file_counts_in_full_though_the_host_stores_it_in_less(tmp_path):
    # A hole takes no blocks, as a well compressed file takes few on ZFS.
    (tmp_path / "large").touch()
    os.truncate(tmp_path / "large", 300 << 20)
    assert contents_mib(tmp_path) == 301


def test_each_small_file_counts_as_a_block(tmp_path):
    for number in range(512):
        (tmp_path / str(number)).touch()
    assert contents_mib(tmp_path) == 3
