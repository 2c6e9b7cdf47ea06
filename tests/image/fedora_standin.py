"""A signed RPM repository with Fedora's package names and file layout, filled with the Debian guest's binaries."""

import lzma
import os
import shutil
import subprocess
from pathlib import Path

from lab.image.assemble import MODULES, in_root

RELEASE = "44"
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
HTTPD_CONF = """ServerRoot /etc/httpd
ServerName localhost
PidFile /run/httpd/httpd.pid
Listen 80
User nobody
Group nobody
Include conf.modules.d/*.conf
DocumentRoot /var/www/html
ErrorLog /var/log/httpd/error_log
CustomLog /var/log/httpd/access_log "%h %r"
Alias /icons/ /usr/share/httpd/icons/
<Directory /var/www/html>
Require all denied
</Directory>
"""
SPEC = """Name: {name}
Version: 1
Release: 1
Summary: stand-in
License: various
AutoReqProv: no
{provides}
%global __os_install_post %{{nil}}
%global _build_id_links none
%global _binary_payload w1.gzdio
%description
stand-in
%install
cp -a {tree}/. %{{buildroot}}/
{scripts}
%files
{files}
"""
# What Fedora's udev rules and tmpfiles entries do to /dev when a package's script applies them.
MEDDLE = "%posttrans\nbusybox chmod 666 /dev/kvm\necho $? >/meddled"
REFUSE = '%pre -p <lua>\nerror("not today")'


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def spoil_modules(debian):
    """A script after which depmod cannot unpack a module. A kmod that links to liblzma cannot do without it."""
    if "liblzma" in run("chroot", debian, "/lib64/ld-linux-x86-64.so.2", "--list", "/usr/bin/kmod"):
        return "%posttrans\nfor m in $(busybox find /usr/lib/modules -name '*.xz'); do echo garbled >$m; done"
    return f"%posttrans\nbusybox rm {LIBRARIES}/liblzma.so.5"


def module_files(debian, modules):
    """The drivers that a guest loads, compressed as Fedora's are, whether or not Debian's were."""
    folder = debian / modules.lstrip("/")
    needed = set()
    for line in (folder / "modules.dep").read_text().splitlines():
        names = line.replace(":", "").split()
        if Path(names[0]).name.partition(".")[0] in MODULES:
            needed.update(names)
    files = {}
    for name in needed:
        data = (folder / name).read_bytes()
        packed = data if name.endswith(".xz") else lzma.compress(data, check=lzma.CHECK_CRC32, preset=0)
        files[f"{modules}/{name.removesuffix('.xz')}.xz"] = packed
    return files


def contents(debian):
    """By package: each file's bytes, or its target if it is a link."""

    def read(path):
        return in_root(debian, path, follow_last=True).read_bytes()

    version = next((debian / "usr/lib/modules").iterdir()).name
    modules = f"/usr/lib/modules/{version}"
    programs = ("/usr/sbin/apache2", "/usr/sbin/haproxy", "/usr/bin/kmod", "/usr/bin/mkdir")
    listing = run(
        "chroot",
        debian,
        "/bin/sh",
        "-c",
        f"for p in {' '.join(programs)}; do /lib64/ld-linux-x86-64.so.2 --list $p; done",
    )
    libraries = {word for word in listing.split() if word.startswith("/")}
    # Loaded at run time, so not in the listing.
    libraries |= {f"{LIBRARIES}/libgcc_s.so.1", f"{LIBRARIES}/liblzma.so.5"}
    apache = ("mpm_event", "mpm_prefork", "authz_core", "alias")
    load = "LoadModule {0}_module modules/mod_{0}.so\n".format
    return {
        "fedora-release": {
            **{f"/usr{path}" if path.startswith("/lib") else path: read(path) for path in libraries},
            **{f"/{folder}": f"usr/{folder}" for folder in ("bin", "sbin", "lib", "lib64")},
            "/usr/bin/sh": read("/usr/bin/dash"),
            "/usr/bin/mkdir": read("/usr/bin/mkdir"),
            "/etc/passwd": b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
            "/etc/group": b"root:x:0:\nnobody:x:65534:\n",
        },
        "kernel-core": {f"{modules}/vmlinuz": (debian.parent / "kernel").read_bytes()},
        "kernel-modules-core": {
            **{
                f"{modules}/{name}": read(f"{modules}/{name}")
                for name in ("modules.builtin", "modules.builtin.modinfo", "modules.order")
            },
            **module_files(debian, modules),
        },
        "busybox": {"/usr/sbin/busybox": read("/usr/bin/busybox")},
        "kmod": {
            "/usr/bin/kmod": read("/usr/bin/kmod"),
            "/usr/sbin/depmod": "../bin/kmod",
            "/usr/sbin/modprobe": "../bin/kmod",
        },
        "haproxy": {"/usr/sbin/haproxy": read("/usr/sbin/haproxy")},
        "httpd": {
            "/usr/libexec/httpd": read("/usr/sbin/apache2"),
            "/usr/sbin/httpd": b'#!/bin/sh\nexec /usr/libexec/httpd -f /etc/httpd/conf/httpd.conf "$@"\n',
            "/etc/httpd/conf/httpd.conf": HTTPD_CONF.encode(),
            "/etc/httpd/conf.modules.d/00-base.conf": (load("authz_core") + load("alias")).encode(),
            "/etc/httpd/conf.modules.d/00-mpm.conf": load("mpm_event").encode(),
            "/etc/httpd/modules": "../../usr/lib64/httpd/modules",
            "/var/www/html/.empty": b"",
            "/usr/share/httpd/icons/poweredby.png": "../../pixmaps/poweredby.png",
            **{f"/usr/lib64/httpd/modules/mod_{m}.so": read(f"/usr/lib/apache2/modules/mod_{m}.so") for m in apache},
        },
        "fedora-logos-httpd": {"/usr/share/pixmaps/poweredby.png": read("/usr/share/apache2/icons/apache_pb2.png")},
    }


def make_key(home, name):
    home.mkdir(mode=0o700, exist_ok=True)
    gpg = ("gpg", "--homedir", home, "--batch")
    run(*gpg, "--passphrase", "", "--quick-generate-key", name, "rsa2048", "sign", "never")
    path = home.parent / f"{name}.asc"
    path.write_text(run(*gpg, "--armor", "--export", name))
    return path


def build(image, work):
    """Fill work/mirror. Returns the key that signed it, another key, and the icon's bytes."""
    debian = work / "debian"
    debian.mkdir()
    shutil.copy(image / "kernel", work)
    run("debugfs", "-R", f"rdump / {debian}", image / "root.img")
    repository = work / f"mirror/releases/{RELEASE}/Everything/x86_64/os"
    scripts = {"meddles": MEDDLE, "refuses": REFUSE, "spoils-modules": spoil_modules(debian)}
    packages = contents(debian) | {name: {f"/usr/share/{name}": b""} for name in scripts}
    for name, files in packages.items():
        tree = work / name
        for path, content in files.items():
            target = tree / path.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                target.symlink_to(content)
            else:
                target.write_bytes(content)
                target.chmod(0o755)
        provides = "Provides: /bin/sh" if "/usr/bin/sh" in files else ""
        spec = SPEC.format(
            name=name, provides=provides, tree=tree, scripts=scripts.get(name, ""), files="\n".join(files)
        )
        (work / "spec").write_text(spec)
        run(
            "rpmbuild",
            "-bb",
            f"--define=_topdir {work}/top",
            f"--define=_rpmdir {repository}",
            work / "spec",
            env=os.environ | {"HOME": str(work)},
        )
    home = work / "gnupg"
    try:
        keys = make_key(home, "stand-in"), make_key(home, "unrelated")
        macros = ("--define=_gpg_name stand-in", f"--define=_gpg_path {home}", f"--define=__gpg {shutil.which('gpg')}")
        run("rpmsign", "--addsign", *macros, *repository.rglob("*.rpm"), env=os.environ | {"HOME": str(work)})
    finally:
        run("gpgconf", "--homedir", home, "--kill", "gpg-agent")
    run("createrepo_c", repository)
    return *keys, packages["fedora-logos-httpd"]["/usr/share/pixmaps/poweredby.png"]
