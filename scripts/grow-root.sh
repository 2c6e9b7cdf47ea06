#!/bin/sh
# Grow a partition and its file system to the end of the disk. Usage: grow-root.sh [MOUNT_POINT]
# Fedora's Vagrant box has a 5 GB root, whatever the size of the disk that it is given.
set -eu
mounted=${1:-/}

partition=$(findmnt --noheadings --nofsroot --output SOURCE "$mounted")
entry=$(realpath "/sys/class/block/${partition##*/}")
command -v growpart >/dev/null || dnf install -y --setopt=install_weak_deps=0 cloud-utils-growpart

# Status 1 means that the partition already fills the disk.
growpart "/dev/$(basename "${entry%/*}")" "$(cat "$entry/partition")" || [ $? = 1 ]
case $(findmnt --noheadings --output FSTYPE "$mounted") in
    btrfs) btrfs filesystem resize max "$mounted" ;;
    xfs) xfs_growfs "$mounted" ;;
    *) resize2fs "$partition" ;;
esac
