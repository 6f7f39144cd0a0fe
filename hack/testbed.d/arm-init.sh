#!/usr/bin/busybox sh
# shellcheck shell=dash
# The first process of the guest of part arm.
set -e
/usr/bin/busybox --install -s /usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
mkdir /dev/pts
mkdir -m 1777 /dev/shm
mount -t devpts devpts /dev/pts
sh -e /modules/load
hostname arm
ip link set lo up
ip link set eth0 up
# QEMU forwards its port to this address. There is no default route.
ip address add 10.0.2.15/24 dev eth0
dropbearconvert openssh dropbear /etc/dropbear/host_key /etc/dropbear/key
# -s and -w refuse passwords and root. The shell stays, since it reaps orphans while it waits.
dropbear -F -E -s -w -r /etc/dropbear/key &
wait
