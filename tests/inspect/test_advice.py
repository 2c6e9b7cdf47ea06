"""The advice of `inspect --estimate`, on made-up hosts."""

from dataclasses import replace

import pytest

from lab.host.managers import managers
from lab.inspect.estimate import DENIED
from lab.inspect.settings import how_to_apply, settings_for
from tests.gallery.hosts import HOSTS, Arc, tree
from tests.inspect.pretend_vms import Vms, plain_host, process_files, surveyed

# Each of these takes 1,016 MiB with its QEMU, and KSM saves 300 of that.
FULL = Vms(4, common=400, unique=600, blocks=[1000])
# These have little in common.
UNLIKE = replace(FULL, common=40, unique=960)
# Beside the host's own reserve, it has 10,000 MiB to spare.
ROOMY = plain_host(20_480, 12_048)
SLICE = "sys/fs/cgroup/machine.slice"


@pytest.fixture
def advised(tmp_path_factory):
    return lambda *args, **options: surveyed(tmp_path_factory.mktemp("host"), *args, **options)["advice"]


def fit(advice):
    """How many more VMs fit without KSM, and with it."""
    return advice["more_vms_without_ksm"], advice["more_vms_without_ksm"] + advice["more_vms"]


def limited(folder, **sizes_mib):
    return {f"{folder}/memory.{name}": mib << 20 for name, mib in sizes_mib.items()}


@pytest.mark.parametrize(
    ("vms", "options", "enable"),
    [
        (FULL, {}, "yes"),
        (UNLIKE, {}, "no"),
        (replace(FULL, flags="dc"), {}, "no"),
        (replace(UNLIKE, unique=600, zeros=360), {}, "unsure"),
        (replace(FULL, common=160, unique=840), {}, "yes"),
        (replace(FULL, common=160, unique=840), {"error_mib": 40}, "unsure"),
        (replace(FULL, blocks=[4000]), {}, "unsure"),
        (FULL, {"left_out": [{"pid": 1, "name": "shy", "reason": DENIED}]}, "unsure"),
        (replace(UNLIKE, unique=460, swapped=500), {}, "unsure"),
    ],
    ids=["alike", "unlike", "unmergeable", "zeros", "just enough", "sampled", "empty", "denied", "unlike but in swap"],
)
def test_only_a_saving_that_lasts_is_a_yes_and_only_a_yes_turns_ksm_on(advised, vms, options, enable):
    advice = advised(ROOMY, vms, **options)
    assert advice["enable"] == enable
    assert ("run" in advice["settings"]) == (enable == "yes")


def test_another_tenant_that_could_merge_is_named_and_keeps_the_answer_unsure(advised):
    advice = advised(ROOMY, FULL, replace(FULL, count=1, name="stranger"), only=["web-*"])
    assert advice["enable"] == "unsure"
    assert [outsider["name"] for outsider in advice["outsiders"]] == ["stranger-1"]
    assert advised(ROOMY, FULL, replace(FULL, name="apart", flags="dc"), only=["web-*"])["enable"] == "yes"


def test_more_vms_is_net_of_zeros_records_and_a_reserve(advised):
    # KSM keeps three quarters of 300 MiB a VM, less 16 of records: (10,000 + 4 * 209) / (1,016 - 209) = 13.4.
    assert fit(advised(ROOMY, FULL)) == (9, 13)
    assert fit(advised(ROOMY, replace(FULL, common=0, zeros=400))) == (9, 9)


def test_the_reserve_covers_the_host_once_it_is_filled_as_advised(advised):
    # Each of 4 + 13 VMs may want back its 100 MiB of zeros, and a quarter of its other 300.
    assert advised(ROOMY, replace(FULL, unique=500, zeros=100))["reserve_mib"] == 17 * 175


def test_the_advice_is_the_same_once_ksm_has_merged(advised):
    before = advised(ROOMY, FULL)
    after = advised(plain_host(20_480, 12_048 + 1200, scanning=True), replace(FULL, merged=True))
    assert (after["enable"], fit(after), after["reserve_mib"]) == ("yes", fit(before), before["reserve_mib"])
    assert (before["gain_mib"], after["gain_mib"]) == (1200, 0)


def test_zeros_that_ksm_has_freed_from_huge_pages_stay_in_the_answer_and_the_reserve(advised):
    before = advised(ROOMY, replace(UNLIKE, unique=560, zeros=400))
    host = plain_host(20_480, 12_048 + 4 * 430, scanning=True)
    after = advised(host, replace(UNLIKE, unique=560, merged=True))
    assert (before["enable"], after["enable"]) == ("unsure", "unsure")
    # Each of 4 + 10 VMs may want back its 400 MiB of zeros, and a quarter of the 30 that are merged.
    assert (fit(after), after["reserve_mib"]) == ((9, 10), 14 * 407.5)


@pytest.mark.parametrize("scanning", [True, False], ids=["scanning", "stopped with pages merged"])
def test_a_host_that_lives_on_its_saving_is_told_to_keep_it(advised, scanning):
    advice = advised(plain_host(2048, 180, scanning=scanning), Vms(6, common=80, unique=40, merged=True))
    assert (advice["already_on"], advice["enable"], advice["survives_unmerging"]) == (True, "yes", False)
    assert fit(advice) == (0, 0)


@pytest.mark.parametrize(("available_mib", "enable"), [(119, "yes"), (120, "no")])
def test_a_small_saving_may_be_given_up_only_if_there_is_ram_for_that(advised, available_mib, enable):
    assert advised(plain_host(8192, available_mib, scanning=True), replace(UNLIKE, merged=True))["enable"] == enable


def test_vms_under_a_full_limit_do_not_survive_unmerging_on_an_empty_host(advised):
    host = plain_host(scanning=True, files=limited(SLICE, max=3000, current=2864))
    assert not advised(host, replace(FULL, merged=True))["survives_unmerging"]


def test_what_is_in_swap_is_owed_before_any_new_vm_fits(advised):
    advice = advised(plain_host(4096, 1700), Vms(5, common=40, unique=36, swapped=112, blocks=[192]))
    assert fit(advice) == (0, 0)
    assert advice["swapped_mib"] == 560
    assert advice["enable"] == "yes"


def test_zfs_gives_its_cache_to_new_vms(advised):
    host = plain_host(8192, 1400, arc=Arc(4096, least_mib=512))
    assert advised(host, Vms(3, common=64, unique=60))["more_vms_without_ksm"] == 24


V1 = "7:memory:/machine.slice/{name}.scope\n0::/"
CACHE = {f"{SLICE}/memory.stat": f"anon 1\ninactive_file {300 << 20}\nactive_file {100 << 20}"}


@pytest.mark.parametrize(
    ("files", "cgroup"),
    [
        (limited(SLICE, max=1024, current=560), Vms.cgroup),
        (limited(SLICE, high=1024, current=560) | {f"{SLICE}/memory.max": "max"}, Vms.cgroup),
        (limited(SLICE, max=1024, current=960) | CACHE, Vms.cgroup),
        (limited(SLICE, max=1024, current=560), "0::/machine.slice/jobs.slice/{name}.scope"),
        (limited("sys/fs/cgroup", max=1024, current=560), "0::/"),
        (limited("sys/fs/cgroup/memory/machine.slice", limit_in_bytes=1024, usage_in_bytes=560), V1),
    ],
    ids=["max", "high", "with cached files", "further up", "a container's root", "cgroup v1"],
)
def test_new_vms_must_fit_under_the_limit_of_their_cgroup(advised, files, cgroup):
    advice = advised(plain_host(16384, 14000, files=files), Vms(4, common=60, unique=64, cgroup=cgroup))
    assert advice["more_vms_without_ksm"] == 3


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("group", ["machine.slice/{name}.scope", "kubepods/pod0a1b2c3d-{name}"])
def test_the_limit_of_one_vm_says_nothing_of_the_next(advised, group, count):
    host = plain_host(files=limited(f"sys/fs/cgroup/{group.format(name='web-1')}", max=150, current=140))
    assert advised(host, Vms(count, common=60, unique=64, cgroup=f"0::/{group}"))["limit"] is None


def test_a_stray_vm_elsewhere_does_not_hide_the_limit(advised):
    stray = Vms(1, common=0, unique=128, name="stray", cgroup="0::/user.slice")
    host = plain_host(files=limited(SLICE, max=1024, current=560))
    assert advised(host, Vms(4, common=60, unique=64), stray)["limit"] == "/machine.slice"


def test_room_is_counted_by_what_vms_may_grow_to(advised):
    # The four may take 8,000 MiB more, which leaves too little for a fifth of 3,016.
    assert fit(advised(ROOMY, replace(FULL, blocks=[3000]))) == (0, 1)
    assert fit(advised(ROOMY, FULL, replace(FULL, name="other", blocks=[3000]), only=["web-*"])) == (1, 3)


@pytest.mark.parametrize(
    ("words", "blocks", "size_mib"),
    [
        (
            "-m 64M,maxmem=2112M -object memory-backend-ram,id=a,size=2G"
            " -device virtio-mem-pci,memdev=a,requested-size=64M",
            [64, 2048],
            128,
        ),
        (
            '-object {"qom-type":"memory-backend-ram","id":"a","size":2147483648}'
            ' -device {"driver":"virtio-mem-pci","memdev":"a","requested-size":536870912}',
            [128, 2048],
            640,
        ),
        ("-object memory-backend-ram,id=a,size=1.5g -device virtio-mem-pci,memdev=a", [128, 1536], 128),
        ("-object memory-backend-ram,id=a,size=2G -device virtio-mem-pci,memdev=a", [64, 2048], 120),
        (
            "-m size=128M,slots=8,maxmem=4T -object memory-backend-ram,id=a,size=512M -device pc-dimm,memdev=a",
            [128, 512],
            640,
        ),
        ("-m size=128M,slots=8,maxmem=4T", [128, 256], 384),
    ],
    ids=["virtio-mem", "in JSON", "none requested", "more requested since", "a DIMM", "a DIMM added since"],
)
def test_a_vms_size_is_the_ram_that_it_has_been_given(advised, words, blocks, size_mib):
    advice = advised(plain_host(8192, 4000), Vms(3, common=72, unique=48, blocks=blocks, command=f"qemu {words}"))
    assert advice["vm_mib"] == size_mib + 16
    assert advice["enable"] == ("yes" if size_mib <= 128 else "unsure")


@pytest.mark.parametrize(
    ("command", "comm", "ruler"),
    [
        ("/usr/bin/virt-handler --port 8443", None, "virt-handler"),
        ("/usr/bin/python3 /usr/sbin/momd -c /etc/vdsm/mom.conf", "momd", "MOM"),
        ("/usr/bin/python3 /usr/sbin/momd -c /etc/vdsm/mom.conf", "python3", "MOM"),
    ],
)
def test_a_platform_that_rules_ksm_gets_no_file_that_it_would_overrule(advised, command, comm, ruler):
    advice = advised(plain_host(files=process_files(700, command, comm), runs_ksmtuned=True), FULL)
    assert (advice["ruled_by"], advice["settings"], advice["settings_file"]) == (ruler, {}, None)


def test_a_program_that_only_names_a_manager_is_none(advised):
    assert advised(plain_host(files=process_files(700, "less /usr/sbin/momd")), FULL)["ruled_by"] is None


@pytest.mark.parametrize(
    ("command", "flags", "launcher", "reasons"),
    [
        ("/firecracker --id 7", "nr", "firecracker", ["mem-merge=off"]),
        ("/opt/firecracker-v1.7.0-x86_64", "nr", "firecracker", ["mem-merge=off"]),
        ("cloud-hypervisor --memory size=128M", "nr", "cloud-hypervisor", ["mem-merge=off"]),
        ("cloud-hypervisor --memory size=128M,shared=on", "sh ms nr", "cloud-hypervisor", ["shared"]),
        ("cloud-hypervisor-static --memory size=128M,mergeable=on", "nr mg", "cloud-hypervisor", []),
    ],
)
def test_the_guests_of_small_monitors_are_vms(tmp_path, command, flags, launcher, reasons):
    [vm] = surveyed(tmp_path, ROOMY, Vms(1, common=0, unique=100, command=command, flags=flags))["processes"]
    assert (vm["vm"], vm["launcher"], vm["resident_mib"]) == (True, launcher, 100)
    assert [obstacle["reason"] for obstacle in vm["unmergeable"]] == reasons


def test_a_daemon_that_is_named_after_firecracker_is_no_vm(tmp_path):
    daemon = Vms(1, common=0, unique=100, command="/usr/bin/firecracker-containerd", flags="")
    assert surveyed(tmp_path, ROOMY, daemon)["processes"] == []


@pytest.mark.parametrize(("gib", "pages", "seconds"), [(4, 100, 210), (100, 874, 600), (1024, 2500, 2148)])
def test_the_rate_covers_the_guests_ram_in_the_stated_time(gib, pages, seconds):
    advice = settings_for(gib * 262_144, 20_480, {}, [], turn_on=True)
    assert advice["settings"] == {"pages_to_scan": pages, "sleep_millisecs": 20, "run": 1}
    assert advice["pass_seconds"] == seconds


def test_ksmtuned_gets_settings_in_its_own_terms():
    advice = settings_for(100 * 262_144, 262_144, {}, ["ksmtuned (running)"], turn_on=True)
    assert advice["settings_file"] == "/etc/ksmtuned.conf"
    assert advice["settings"] == {
        "KSM_NPAGES_MIN": 874,
        "KSM_NPAGES_MAX": 874,
        "KSM_SLEEP_MSEC": 320,
        "KSM_THRES_COEF": 100,
    }


def test_the_kernels_advisor_gets_a_time_instead_of_a_rate():
    advice = settings_for(1000, 20_480, {"advisor_mode": "scan-time"}, [], turn_on=True)
    assert advice["settings"] == {"advisor_target_scan_time": 600, "run": 1}


def test_ubuntus_own_file_is_made_to_agree():
    names = ["qemu-kvm (sets KSM at boot)"]
    assert "  KSM_ENABLED=1" in how_to_apply(settings_for(1000, 20_480, {}, names, turn_on=True), names)


@pytest.mark.parametrize(
    ("text", "percent"), [("# KSM_THRES_COEF=5\n", 20), ('KSM_THRES_COEF=5\nKSM_THRES_COEF="35" # more', 35)]
)
def test_ksmtuned_is_named_as_the_cause_of_an_idle_ksm(tmp_path, text, percent):
    replace(HOSTS["proxmox"], files={"etc/ksmtuned.conf": text}).build(tmp_path)
    assert f"keeps KSM off until under {percent}% of the RAM is to spare" in managers({"run": "0"}, tmp_path)[0]


def test_a_unit_a_script_and_ubuntus_off_switch_are_managers(tmp_path):
    files = {
        "etc/rc.local": "echo 1 > /sys/kernel/mm/ksm/run",
        "etc/systemd/system/multi-user.target.wants/mine.service": "ExecStart=sh -c 'tee /sys/kernel/mm/ksm/run'",
        "etc/cron.d/reads": "* * * * * root cat /sys/kernel/mm/ksm/run >/var/log/x\n# echo 1 >/sys/kernel/mm/ksm/run",
        "etc/default/qemu-kvm": 'KSM_ENABLED="0"',
        "proc/version": "",
    }
    assert managers({}, tree(tmp_path, files)) == [
        "qemu-kvm (sets KSM at boot; KSM_ENABLED=0 in /etc/default/qemu-kvm)",
        "/etc/rc.local (sets KSM at boot)",
        "/etc/systemd/system/multi-user.target.wants/mine.service (sets KSM at boot)",
    ]
