"""Host code on a temporary tree, where any kernel and any topology can be had."""

import json

import pytest

from lab.control import journal
from lab.control.merging import SPLIT_TIMEOUT_S, Splitting, is_level
from lab.errors import LabError
from lab.host import counters, memory, perf, procfs, sysfs
from lab.host.ksm import Ksm
from lab.host.managers import boot_files, managers
from lab.host.smt import Smt
from lab.host.topology import default_cores, place, read_cores
from tests.host.pretend import CPU, tree, write_cpus

OLD_KERNEL = {
    "run": 1,
    "pages_to_scan": 64,
    "sleep_millisecs": 7,
    "pages_shared": 2,
    "pages_sharing": 9,
    "full_scans": 4,
}


@pytest.fixture(autouse=True)
def no_processes(monkeypatch):
    """Hide this machine's own VMs, ksmd and ksmtuned, which are no part of the made-up host."""
    monkeypatch.setattr(procfs, "pids", lambda proc=None: [])


@pytest.fixture
def writes(monkeypatch):
    seen = []
    write = sysfs.write
    monkeypatch.setattr(sysfs, "write", lambda path, value: (seen.append((path.name, str(value))), write(path, value)))
    return seen


def test_an_older_kernel_has_missing_counters_not_zeros(tmp_path):
    ksm = Ksm(tree(tmp_path, OLD_KERNEL, "kernel/mm/ksm"))
    ksm.apply({"smart_scan": "0", "advisor_mode": "none", "pages_to_scan": "5"})
    assert ksm.settings() == {"pages_to_scan": "5", "sleep_millisecs": "7", "run": "1"}
    read = ksm.counters()
    assert read.pages_saved == 9
    assert read.ksm_zero_pages is None
    assert read.pages_scanned is None
    assert read.general_profit is None


def test_restore_unmerges_then_sets_the_advisor_then_tunables_then_run(tmp_path, writes):
    tree(tmp_path, OLD_KERNEL | {"advisor_mode": "[none] scan-time"}, "kernel/mm/ksm")
    original = {"run": "1", "sleep_millisecs": "20", "pages_to_scan": "500", "advisor_mode": "scan-time"}
    journal.Journal(procfs.boot_id(), original).save(tmp_path / "journal")
    assert journal.restore(tmp_path / "journal", tmp_path)
    # pages_to_scan belongs to the advisor, and the kernel would refuse it.
    assert writes == [
        ("run", "0"),
        ("run", "2"),
        ("advisor_mode", "scan-time"),
        ("sleep_millisecs", "20"),
        ("run", "1"),
    ]
    assert not (tmp_path / "journal").exists()


def test_a_journal_from_another_boot_is_void(tmp_path, writes):
    journal.Journal("another boot", {"run": "1"}).save(tmp_path / "journal")
    assert not journal.restore(tmp_path / "journal", tmp_path)
    assert not writes
    assert not (tmp_path / "journal").exists()


def test_a_damaged_journal_is_kept_and_explained(tmp_path):
    (tmp_path / "journal").write_text(json.dumps({"boot_id": 1}))
    with pytest.raises(LabError, match="damaged"):
        journal.restore(tmp_path / "journal", tmp_path)
    assert (tmp_path / "journal").exists()


def test_restore_takes_a_cpu_offline_again_that_smt_on_brought_up(tmp_path, writes):
    tree(tmp_path, OLD_KERNEL, "kernel/mm/ksm")
    tree(tmp_path, {"smt/control": "off", "online": "0-3", "cpu3/online": 1}, CPU)
    journal.Journal(procfs.boot_id(), {}, None, "on", [0, 1, 2]).save(tmp_path / "journal")
    journal.restore(tmp_path / "journal", tmp_path)
    assert writes[-2:] == [("control", "on"), ("online", "0")]


@pytest.mark.parametrize("control", ["forceoff", "notsupported", "notimplemented"])
def test_a_state_of_smt_that_cannot_be_undone_is_never_written(tmp_path, control, writes):
    with pytest.raises(LabError, match="cannot be undone"):
        Smt(tree(tmp_path, {"smt/control": "on"}, CPU)).switch(control)
    assert not writes


def machine(root, packages, efficient=""):
    """`packages` is a list of packages, each a list of cores, each a list of CPUs."""
    everything = write_cpus(root, packages, efficient)
    return read_cores(frozenset(everything), root)


def test_the_2015_machine_shares_its_two_cores_with_everyone(tmp_path):
    placed = place(machine(tmp_path, [[[0, 2], [1, 3]]]), 2)
    assert placed.guests == placed.balancer == placed.load == {0, 1, 2, 3}
    assert placed.node is None


def test_smt_off_keeps_the_same_physical_cores(tmp_path):
    on = place(machine(tmp_path / "on", [[[n, n + 4] for n in range(4)]]), 2)
    off = on.on(machine(tmp_path / "off", [[[n] for n in range(4)]]))
    assert (on.guests, on.load, on.balancer) == ({2, 3, 6, 7}, {0, 4}, {0, 1, 4, 5})
    assert (off.guests, off.load, off.balancer) == ({2, 3}, {0}, {0, 1})
    assert (on.balancer_vcpus, off.balancer_vcpus) == (4, 2)
    assert off.on(read_cores(frozenset(range(8)), tmp_path / "on")).guests == on.guests


def test_several_sockets_keep_guests_under_one_cache_and_node(tmp_path):
    cores = machine(tmp_path, [[[n] for n in range(socket, 16, 4)] for socket in range(4)])
    placed = place(cores, 3, balancer_with_guests=True)
    assert (placed.guests, placed.balancer, placed.load, placed.node) == ({7, 11, 15}, {7, 11, 15}, {3}, 3)
    with pytest.raises(LabError, match="at most 4"):
        place(cores, 5)


def test_guests_never_straddle_two_kinds_of_core(tmp_path):
    cores = machine(tmp_path, [[[0, 1], [2, 3], [4], [5], [6], [7]]], efficient="4-7")
    assert place(cores, 2).guests == {0, 1, 2, 3}
    assert place(cores, 3).guests == {5, 6, 7}


def test_only_mergeable_mappings_count_as_guest_ram():
    mapping = (
        "7f-8f rw-p 0 0:0 0\nSize: 900 kB\nRss: {} kB\nPss: {} kB\nPss_Dirty: 1 kB\nAnonHugePages: 0 kB\nVmFlags: {}\n"
    )
    held = memory.parse_smaps(mapping.format(800, 300, "rd wr mg") + mapping.format(100, 50, "rd ex"), zero_pages=2)
    assert (held.rss_kib, held.pss_kib, held.saved_kib) == (800, 350, 500 + 2 * memory.PAGE_KIB)


def test_sharing_is_level_only_after_a_pass_that_added_nothing():
    assert not is_level([0, 0])
    assert not is_level([0, 900, 1000])
    assert is_level([0, 1000, 1001])


@pytest.mark.parametrize(
    ("huge_after", "pass_s", "last_pass"),
    [
        (lambda passes: 0, 1, 3),
        (lambda passes: 8, 1, 5),
        (lambda passes: max(8, 20 - passes), 1, 15),
        (lambda passes: 9999 - passes, SPLIT_TIMEOUT_S / 10, 13),
    ],
    ids=["none", "never split", "one a pass", "endless"],
)
def test_a_merge_goes_on_while_huge_pages_are_being_split_within_a_bound(huge_after, pass_s, last_pass):
    passes = 3
    splitting = Splitting(lambda: huge_after(passes))
    while not splitting.is_over(passes, passes * pass_s):
        passes += 1
    assert passes == last_pass


def test_perf_events_that_were_not_counted_are_absent_and_multiplexing_is_recorded():
    text = "<not supported>,,cycles:GH,0,100.00\n12,,cpu_core/instructions/GH,1,62.50\n"
    text += "<not counted>,,cpu_atom/instructions/GH,0,0.00\n7,,page-faults:GH,1,100.00"
    assert perf.parse(text) == perf.Counts({"instructions": 12, "page-faults": 7}, counted_percent=62.5)


def test_a_guests_ram_is_found_whether_it_is_mergeable_or_not():
    mapping = "{} rw-p 0 0:0 0\nRss: {} kB\nPss: 1 kB\nVmFlags: {}\n".format
    text = mapping("1000-9000", 32, "rd wr dc") + mapping("a000-b000", 4, "rd wr dc mg") + mapping("c000-f000", 9, "rd")
    ram = memory.parse_smaps(text, None, memory.GUEST_RAM)
    assert (ram.rss_kib, ram.mergeable) == (36, False)


def test_the_balancer_gets_cpus_enough_where_the_host_has_them(tmp_path):
    cores = machine(tmp_path, [[[n] for n in range(16)]])
    placed = place(cores, 4)
    assert (len(placed.balancer), placed.balancer_vcpus) == (5, 4)
    assert not placed.balancer & (placed.guests | placed.load)
    assert place(cores, 4, balancer_with_guests=True).balancer_vcpus == 1


@pytest.mark.parametrize(
    ("cores", "guests", "balancer", "load"),
    [
        (1, {0}, {0}, {0}),
        (2, {0, 1}, {0, 1}, {0, 1}),
        (3, {2}, {0, 1}, {0}),
        (4, {3}, {1, 2}, {0}),
        (5, {4}, {2, 3}, {1}),
        (6, {4, 5}, {1, 2, 3}, {0}),
    ],
)
def test_from_three_cores_up_the_balancer_gets_more_than_the_vms(tmp_path, cores, guests, balancer, load):
    host_cores = machine(tmp_path, [[[cpu] for cpu in range(cores)]])
    placed = place(host_cores, default_cores(host_cores))
    assert (placed.guests, placed.balancer, placed.load) == (guests, balancer, load)


def test_a_busy_max_page_sharing_keeps_the_journal_and_no_other_setting_from_going_back(tmp_path, monkeypatch):
    ksm = Ksm(tree(tmp_path, OLD_KERNEL | {"max_page_sharing": 2}, "kernel/mm/ksm"))
    write = sysfs.write

    def busy(path, value):
        if path.name == "max_page_sharing":
            raise LabError("Device or resource busy")
        write(path, value)

    monkeypatch.setattr(sysfs, "write", busy)
    monkeypatch.setattr("time.sleep", lambda _: None)
    journal.Journal(procfs.boot_id(), {"max_page_sharing": "256", "run": "1"}).save(tmp_path / "journal")
    with pytest.raises(LabError, match="back but max_page_sharing"):
        journal.restore(tmp_path / "journal", tmp_path)
    assert ksm.settings()["run"] == "1"
    assert (tmp_path / "journal").exists()


def test_frequency_and_throttling_are_none_where_the_kernel_has_neither(tmp_path):
    cpus = frozenset({0})
    assert counters.frequency_mhz(cpus, tmp_path) is None
    assert counters.throttle_events(cpus, tmp_path) is None
    tree(tmp_path, {"cpufreq/scaling_cur_freq": 2400000, "thermal_throttle/core_throttle_count": 3}, f"{CPU}/cpu0")
    assert counters.frequency_mhz(cpus, tmp_path) == 2400
    assert counters.throttle_events(cpus, tmp_path) == 3


def test_inspect_names_who_manages_ksm(tmp_path):
    tree(
        tmp_path,
        {"default/qemu-kvm": "KSM_ENABLED=AUTO", "systemd/system/multi-user.target.wants/ksm.service": ""},
        "etc",
    )
    named = " ".join(managers({"advisor_mode": "scan-time"}, tmp_path))
    assert "ksm.service" in named
    assert "qemu-kvm" in named
    assert "advisor" in named
    assert "tuned (profile" not in named


def test_ksm_set_from_tmpfiles_is_noticed_unless_commented_out_or_masked(tmp_path):
    line = "w- /sys/kernel/mm/ksm/run - - - - 1"
    files = {
        "usr/lib/tmpfiles.d/vendor.conf": line,
        "usr/lib/tmpfiles.d/masked.conf": line,
        "etc/tmpfiles.d/masked.conf": "",
        "etc/tmpfiles.d/old.conf": f"# {line}",
        "etc/tmpfiles.d/thp.conf": "w /sys/kernel/mm/transparent_hugepage/enabled - - - - never",
        "etc/sysfs.d/ksm.conf": "kernel/mm/ksm/run = 1",
    }
    assert boot_files(tree(tmp_path, files)) == ["/etc/sysfs.d/ksm.conf", "/usr/lib/tmpfiles.d/vendor.conf"]
    assert "/usr/lib/tmpfiles.d/vendor.conf (sets KSM at boot)" in managers({}, tmp_path)


def test_nothing_is_placed_on_an_isolated_core_or_its_sibling(tmp_path):
    tree(tmp_path, {"isolated": "7", "nohz_full": "(null)"}, CPU)
    cores = machine(tmp_path, [[[n, n + 4] for n in range(4)]])
    placed = place(cores, 2)
    assert (placed.guests, placed.load, placed.balancer) == ({1, 2, 5, 6}, {0, 4}, {0, 4})
    with pytest.raises(LabError, match="isolated"):
        place(cores[3:], 1)


def test_nothing_is_placed_outside_the_last_level_cache(tmp_path):
    machine(tmp_path, [[[0], [1], [2]], [[3], [4]]])
    for cpu in (3, 4):
        tree(tmp_path, {"level": 2}, f"{CPU}/cpu{cpu}/cache/index3")
    placed = place(read_cores(frozenset(range(5)), tmp_path), 2)
    assert placed.guests | placed.load | placed.balancer == {0, 1, 2}
