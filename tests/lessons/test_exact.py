from lab.host.ksm import Ksm
from lab.lessons.worker import MOST_SCANS, scan_until_exact


def scans_taken(tmp_path, counts, goal):
    ksm = Ksm(tmp_path)
    ksm.folder.mkdir(parents=True)
    scans = enumerate(counts, start=1)

    def scan():
        number, count = next(scans)
        for name, value in {"pages_shared": 1, "pages_sharing": count, "full_scans": 3 * number}.items():
            (ksm.folder / name).write_text(str(value))
        return number

    return scan_until_exact(ksm, scan, goal)


def test_a_count_that_dips_is_scanned_again_until_it_is_exact(tmp_path):
    assert scans_taken(tmp_path, [8188, 8127, 8190, 8190], goal=8190) == 3


def test_a_count_that_stays_off_ends_the_scanning(tmp_path):
    assert scans_taken(tmp_path, [8188] * 100, goal=8190) == MOST_SCANS
