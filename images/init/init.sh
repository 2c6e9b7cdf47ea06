#!/ksmlab/busybox sh
# PID 1 of every guest. The kernel passes the ksmlab_ variables from its command line.
# The lab reads the lines that start with "ksmlab:" from the console.
bb=/ksmlab/busybox
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
$bb mount -t proc proc /proc
$bb mount -t sysfs sys /sys
$bb mkdir -p /dev/shm /run/lock
$bb ln -s /proc/self/fd /dev/fd
$bb ln -s /proc/self/fd/1 /dev/stdout
$bb ln -s /proc/self/fd/2 /dev/stderr
echo "$ksmlab_name" >/proc/sys/kernel/hostname
echo "127.0.0.1 localhost $ksmlab_name" >/etc/hosts

# Without keep-alive every request takes a new port.
echo 1 >/proc/sys/net/ipv4/tcp_tw_reuse
echo 10000 65535 >/proc/sys/net/ipv4/ip_local_port_range
[ ! -e /proc/sys/net/ipv6 ] || echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6
$bb ip link set lo up
$bb ip address add "$ksmlab_address" dev eth0
$bb ip link set eth0 up

# Pages that all differ from one another. Guests share those that begin with the same word. Half of each is noise, so
# that by itself, as zswap takes it, a page compresses about 2:1.
hold() {
    $bb mkdir "/run/$1" && $bb mount -t tmpfs -o size=100% data "/run/$1" &&
        $bb awk -v word="$1" -v pages=$(($2 * 256)) 'BEGIN {
            srand(1)
            for (n = 0; n < 1950; n++) noise = noise sprintf("%c", 1 + int(255 * rand()))
            rest = sprintf("%-4063s", noise)
            for (n = 0; n < pages; n++) printf "%-32s%s\n", word " " n, rest
        }' >"/run/$1/data" ||
        echo "ksmlab: the server exited: no room for $2 MiB of data"
}
[ -z "$ksmlab_common_mib" ] || hold common "$ksmlab_common_mib"
[ -z "$ksmlab_unique_mib" ] || hold "$ksmlab_name" "$ksmlab_unique_mib"
echo "ksmlab: booted"

(
    if [ "$ksmlab_name" = balancer ]; then
        $bb cat /dev/vdb >/run/haproxy.cfg && haproxy -db -f /run/haproxy.cfg
    else
        /bin/sh -e /ksmlab/start
    fi || echo "ksmlab: the server exited with status $?"
) </dev/null &

# A shell for `virsh console`. No guest has a network login.
while :; do
    PS1="$ksmlab_name# " $bb setsid $bb sh -c "exec $bb sh -i </dev/ttyS0 >/dev/ttyS0 2>&1"
    $bb sleep 1
done
