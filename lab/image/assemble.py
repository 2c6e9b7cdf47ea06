"""From an installed root folder to the three files that a guest boots: kernel, initrd and root.img."""

import math
import os
import shutil
import subprocess
from pathlib import Path

from lab import paths, process
from lab.errors import LabError
from lab.image.recipe import Recipe

MODULES = ("virtio_pci", "virtio_blk", "virtio_net", "virtio_balloon", "ext4", "overlay")
APPLETS = {"sh", "insmod", "mount", "mkdir", "switch_root", "ip", "ln", "cat", "setsid", "sleep", "awk", "dd"}
_BLOCK_BYTES = 4096
_UNPACKERS = {".xz": "xz", ".zst": "zstd", ".gz": "gzip"}
_LEFT_OUT = (
    # The installers copy these from the host, whose settings must not stay in the image.
    "/etc/hostname",
    "/etc/resolv.conf",
    "/etc/apt/apt.conf.d/99mmdebstrap",
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d",
    # A guest has no use for these, since QEMU is given the kernel and nothing more is installed.
    "/boot",
    "/var/cache/dnf",
    "/var/cache/libdnf5",
)


def in_root(root: Path, path: str, *, follow_last: bool = False) -> Path:
    """Resolve a guest's path as the guest would, so that no link in the image can lead onto the host."""
    resolved: list[str] = []
    remaining = [part for part in path.split("/") if part]
    for _ in range(1000):
        if not remaining:
            return root.joinpath(*resolved)
        part = remaining.pop(0)
        here = root.joinpath(*resolved, part)
        if part == "..":
            resolved = resolved[:-1]
        elif here.is_symlink() and (remaining or follow_last):
            target = here.readlink()
            if target.is_absolute():
                resolved = []
            remaining = [piece for piece in target.parts if piece != "/"] + remaining
        elif part != ".":
            resolved.append(part)
    raise LabError(f"{path} leads into a loop of links in the guest image", "correct the workload's links")


def _clear(root: Path, path: str) -> Path:
    target = in_root(root, path)
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    target.unlink(missing_ok=True)
    return target


def _write(root: Path, path: str, data: bytes) -> None:
    target = _clear(root, path)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    target.chmod(0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644)


def _customise(recipe: Recipe, root: Path, busybox: bytes) -> None:
    stack = recipe.stack
    for path in (*_LEFT_OUT, *stack.remove):
        _clear(root, path)
    for path, text in stack.files.items():
        _write(root, path, text.encode())
    for path, target in stack.links.items():
        link = _clear(root, path)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    _write(root, "/ksmlab/start", stack.start.encode())
    _write(root, "/ksmlab/busybox", busybox)
    _write(root, "/ksmlab/init", (paths.IMAGES / "init/init.sh").read_bytes())
    for folder in ("proc", "sys", "dev", "run", "tmp"):
        (root / folder).mkdir(exist_ok=True)


def _index_modules(root: Path, version: str) -> None:
    """A depmod that cannot unpack the modules still succeeds, and the guest would boot without a disk or a network."""
    log = process.run(["chroot", root, "depmod", version], timeout_s=600, stderr=subprocess.STDOUT)
    index = in_root(root, f"/lib/modules/{version}/modules.dep")
    if any(line.partition(":")[2].strip() for line in index.read_text().splitlines()):
        return
    suffixes = {"".join(file.suffixes) for file in index.parent.rglob("*.ko*")}
    if suffixes:
        cause = f"it cannot read the {' and '.join(sorted(suffixes))} files"
        fix = (
            "add the library that kmod unpacks them with to the workload's packages (for .xz: xz-libs on Fedora,"
            " liblzma5 on Debian)"
        )
    else:
        cause = "there are no modules"
        fix = "add the kernel's modules to the workload's packages, or try another release"
    raise LabError(
        f"the guest's depmod found no dependencies among the modules of {version}: {cause}\n{process.tail(log)}", fix
    )


def _module_files(root: Path, version: str) -> list[Path]:
    """The modules to load, in order. Drivers that this kernel has built in are not among them."""
    _index_modules(root, version)
    listing = process.run(["chroot", root, "modprobe", "--set-version", version, "--show-depends", "--all", *MODULES])
    modules = [line.split()[1] for line in listing.splitlines() if line.startswith("insmod ")]
    # crc32c-intel refuses to load on a CPU without SSE 4.2, and the image has no checksums that need it.
    return [in_root(root, path) for path in dict.fromkeys(modules) if "crc32c-intel" not in path]


def _pack_initrd(root: Path, version: str, busybox: bytes, out: Path) -> None:
    tree = out.with_suffix(".tree")
    for folder in ("modules", "dev", "lower", "changes", "root"):
        (tree / folder).mkdir(parents=True)
    _write(tree, "/init", (paths.IMAGES / "init/initramfs.sh").read_bytes())
    _write(tree, "/busybox", busybox)
    for order, module in enumerate(_module_files(root, version)):
        unpack = [_UNPACKERS[module.suffix], "-dc"] if module.suffix in _UNPACKERS else ["cat"]
        with (tree / "modules" / f"{order:02}-{module.name.partition('.')[0]}.ko").open("wb") as file:
            process.run([*unpack, module], stdout=file)
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    # The initrd is left uncompressed, because every VM would spend time unpacking it.
    process.run(["cpio", "--create", "--format=newc", "--file", out], feed=names.encode(), cwd=tree)
    shutil.rmtree(tree)


def contents_mib(root: Path) -> int:
    """The most that the files can take in the image. What they take here is no guide, since ZFS compresses them."""
    apparent_bytes = int(process.run(["du", "--summarize", "--bytes", root], timeout_s=600).split()[0])
    files = int(process.run(["du", "--summarize", "--inodes", root], timeout_s=600).split()[0])
    return math.ceil((apparent_bytes + files * _BLOCK_BYTES) / 2**20)


def assemble(recipe: Recipe, root: Path, out: Path) -> str:
    """Write the image's files into `out`; return the guest kernel's version."""
    kernels = sorted(root.glob(recipe.distribution.kernel))
    if not kernels:
        raise LabError(f"the packages installed no kernel at /{recipe.distribution.kernel}", "try another release")
    kernel = kernels[-1]
    # Debian has the version in the file's name, and Fedora in the folder's.
    version = kernel.name.removeprefix("vmlinuz-") if "-" in kernel.name else kernel.parent.name
    if lacking := APPLETS - set(process.run(["chroot", root, "busybox", "--list"]).split()):
        raise LabError(f"the guest's busybox lacks {', '.join(sorted(lacking))}", "try another release or --guest")
    # Fedora has moved busybox from sbin to bin. Both distributions link it statically, so it runs in the initrd too.
    places = (in_root(root, f"/usr/{folder}/busybox", follow_last=True) for folder in ("bin", "sbin"))
    busybox = next(place for place in places if place.exists()).read_bytes()
    umask = os.umask(0o022)
    try:
        shutil.copyfile(kernel, out / "kernel")
        _pack_initrd(root, version, busybox, out / "initrd")
        _customise(recipe, root, busybox)
        features = "^has_journal,^metadata_csum,^metadata_csum_seed"
        size = f"{contents_mib(root) * 3 // 2 + 128}M"
        process.run(
            ["mke2fs", "-q", "-t", "ext4", "-b", str(_BLOCK_BYTES), "-O", features, "-d", root, out / "root.img", size],
            timeout_s=900,
        )
    finally:
        os.umask(umask)
    return version
