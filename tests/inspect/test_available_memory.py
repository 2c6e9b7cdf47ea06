import pytest

from lab.host import memory

ARCSTATS = """\
9 1 0x01 147 39984 5120000000 91000000000000
name                            type data
c_min                           4    {minimum}
size                            4    {size}
data_size                       4    1048576
memory_available_bytes          3    -1048576
"""


@pytest.fixture
def proc(tmp_path):
    (tmp_path / "meminfo").write_text("MemTotal:  8388608 kB\nMemAvailable:  1433600 kB\n")
    return tmp_path


def test_without_zfs_the_kernels_figure_is_what_is_available(proc):
    assert memory.available_mib(proc) == 1400


@pytest.mark.parametrize(("size_mib", "expected"), [(4096, 1400 + 3584), (512, 1400), (100, 1400)])
def test_zfs_gives_its_cache_back_down_to_its_minimum(proc, size_mib, expected):
    arcstats = proc / "spl/kstat/zfs/arcstats"
    arcstats.parent.mkdir(parents=True)
    arcstats.write_text(ARCSTATS.format(minimum=512 << 20, size=size_mib << 20))
    assert memory.available_mib(proc) == expected
