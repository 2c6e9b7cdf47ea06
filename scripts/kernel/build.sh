#!/bin/sh
# Build User-Mode Linux from the distribution's source package. Usage: build.sh FILE_TO_MAKE
set -eu
cd "$(dirname "$0")/../.."
. scripts/fail.sh
kernel=$1 config=$PWD/scripts/kernel/config
umask 022

exec 7<"${kernel%/*}"
flock 7
[ ! -x "$kernel" ] || exit 0
command -v apt-get >/dev/null ||
    fail "the private kernel is built from Debian's linux-source package" "use a Debian or Ubuntu host"
scripts/setup/packages.sh kernel
newest() {
    apt-cache pkgnames linux-source- | grep -E '^linux-source-[0-9.]+$' | sort -V | tail -n 1
}
[ -n "$(newest)" ] || apt-get update -qq
package=$(newest)
[ -n "$package" ] || fail "apt offers no linux-source package" "enable your distribution's main repository"

echo "Building the private kernel from $package. That takes a few minutes, once."
work=${kernel%/*}/build
rm -rf "$work"
mkdir "$work"
trap 'rm -rf "$work"' EXIT
cd "$work"
apt-get download -qq -o APT::Sandbox::User=root "$package" ||
    fail "$package could not be downloaded" "sudo apt-get update, and try again"
dpkg-deb --extract ./*.deb package
tar --extract --strip-components=1 --exclude='*/drivers/gpu/drm/amd/include' --exclude='*/Documentation/devicetree' \
    --file "$(find package -type f -name 'linux-source-*.tar.*')"

export ARCH=um KBUILD_BUILD_USER=ksmlab KBUILD_BUILD_HOST=ksmlab
{ make KCONFIG_ALLCONFIG="$config" allnoconfig && make -j"$(nproc)" vmlinux; } >build.log 2>&1 ||
    { tail -n 20 build.log; fail "the kernel did not build" "see the compiler's message above"; }
for option in KSM MEMCG PSI ZSWAP ZRAM HOSTFS TUN BRIDGE; do
    grep -qx "CONFIG_$option=y" .config || fail "$package has no CONFIG_$option for User-Mode Linux" "use Debian 12 or 13"
done
mv vmlinux "$kernel"
