# Sourced by packages.sh: which family of distributions this host is of, and how that family installs packages.
# lab/host/packages.py tells the families apart in the same way.

. /etc/os-release
# A derivative names its ancestors too, so the most particular family comes first. `column` is that of packages.txt.
case " $ID ${ID_LIKE:-} " in
    *" ubuntu "*) family=Ubuntu column=4 ;;
    *" debian "*) family=Debian column=3 ;;
    *" rhel "* | *" centos "* | *" ol "*) family="Enterprise Linux" ;;
    *" fedora "*) family=Fedora column=6 ;;
    *) fail "$PRETTY_NAME is none of Debian, Ubuntu, Proxmox and Fedora" \
        "install what lab/host/packages.txt lists, then: scripts/setup.sh --venv-only" ;;
esac
# Proxmox leaves Debian's os-release as it is.
if command -v pveversion >/dev/null; then
    family=Proxmox column=5
fi

# Neither command removes a package: apt must be told so, and dnf erases only with --allowerasing.
case $family in
    Debian | Ubuntu | Proxmox)
        manager=apt
        default_guest=debian
        install="apt-get install -y -qq --no-remove --no-install-recommends"
        ;;
    *)
        manager=dnf
        default_guest=fedora
        install="dnf install -y --setopt=install_weak_deps=0"
        ;;
esac
