import contextlib
import inspect

import pytest

from lab import paths
from lab.cli.hosts import sweep as on_many
from lab.cli.sweep import sweep as on_one
from lab.cluster.bundle import pack
from lab.errors import BadInput
from lab.plan.flags import Flags
from lab.plan.resolve import Host, resolve

HOST = Host("fedora", 64_000)
STATIC = (paths.IMAGES / "workloads/static.toml").read_text()


def test_every_flag_of_sweep_is_one_of_hosts_sweep():
    assert inspect.signature(on_one).parameters.keys() - inspect.signature(on_many).parameters.keys() == {
        "resume",
        "full",
    }


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *((plan.stem, Flags.of({"seed": "1"})) for plan in sorted(paths.PLANS.glob("*.toml"))),
        ("demo", Flags.of({"requests": "500", "seed": "1"}, ["contrast.vms=1"], ["memory=,192", "kernel_args=,a=1"])),
        (None, Flags.of({"seed": "1", "huge_pages": False}, [], ["concurrency=1,2", "workload=api,php"])),
    ],
)
def test_a_host_resolves_the_travelled_plan_as_it_would_the_original(tmp_path, name, flags):
    travelled = resolve(str(pack(name, flags).write(tmp_path)), Flags(), HOST)
    original = resolve(name, flags, HOST)
    assert (travelled.plan, travelled.contrast) == (original.plan, original.contrast)


def test_files_of_one_name_travel_apart_and_a_changed_one_changes_the_fingerprint(tmp_path):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "site.toml").write_text(f"{STATIC}\n# {folder}\n")
    (tmp_path / "{{ key }}.asc").write_text("key")
    (tmp_path / "plan.toml").write_text('gpg_key = "{{ key }}.asc"\nvary.workload = ["a/site.toml", "b/site.toml"]\n')
    flags = Flags.of({"load_host": "me@secret"})
    bundle = pack(str(tmp_path / "plan.toml"), flags)
    there = resolve(str(bundle.write(tmp_path / "host")), Flags(), HOST)
    assert [(setting.workload.name, setting.workload.text[-2]) for setting in there.settings] == [
        ("site", "a"),
        ("site-2", "b"),
    ]
    assert there.plan.gpg_key == str(tmp_path / "host/3/___key___.asc")
    assert str(tmp_path) not in bundle.plan_text

    before = bundle.fingerprint()
    (tmp_path / "{{ key }}.asc").write_text("another")
    assert pack(str(tmp_path / "plan.toml"), flags).fingerprint() != before
    assert "secret" not in str(before)


def test_a_disk_travels_from_wherever_it_is_named_unless_it_is_being_written(tmp_path):
    for name in ("a.raw", "b.raw"):
        (tmp_path / name).write_bytes(name.encode() * 20_000)
    (tmp_path / "seed").write_text("#cloud-config\n")
    (tmp_path / "shop.toml").write_text('disk = "a.raw"\nuser_data = "seed"\n')
    named = {"workload": str(tmp_path / "shop.toml")}
    for place, varies in enumerate([[], [f"disk={tmp_path}/b.raw,{tmp_path}/a.raw"]]):
        bundle = pack(None, Flags.of(named, [], varies))
        with contextlib.chdir(bundle.write(tmp_path / str(place)).parent):
            there = resolve("plan.toml", Flags(), HOST)
        assert [setting.serving.disk.path.name for setting in there.settings] == (
            ["b.raw", "a.raw"] if varies else ["a.raw"]
        )
        assert len(bundle.files) == 2 + len(there.settings)
        assert str(tmp_path) not in bundle.plan_text
    with (tmp_path / "a.raw").open("ab"), pytest.raises(BadInput, match="open for writing"):
        pack(None, Flags.of(named))


@pytest.mark.parametrize("named", [{"vms": "0"}, {"workload": "missing.toml"}, {"gpg_key": "missing.asc"}])
def test_what_every_host_would_refuse_is_refused_here(named):
    with pytest.raises(BadInput):
        pack(None, Flags.of(named))


def test_minutes_travel_in_place_of_the_plans_repeats(tmp_path):
    bundle = pack("curve", Flags.of({"minutes": "30"}))
    assert "repeats" not in bundle.plan_text
    assert resolve(str(bundle.write(tmp_path)), Flags(), HOST).plan.minutes == 30
