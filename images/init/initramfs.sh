#!/busybox sh
# Load the drivers, lay a tmpfs over the read-only root, and hand over to init.sh.
set -e
for module in /modules/*.ko; do
    [ ! -e "$module" ] || /busybox insmod "$module"
done
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 -o ro /dev/vda /lower
/busybox mount -t tmpfs -o mode=755 changes /changes
/busybox mkdir /changes/upper /changes/work
/busybox mount -t overlay -o lowerdir=/lower,upperdir=/changes/upper,workdir=/changes/work root /root
/busybox mount -o move /dev /root/dev
exec /busybox switch_root /root /ksmlab/init
