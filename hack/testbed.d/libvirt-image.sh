# shellcheck shell=bash
# The packages of part libvirt, and the image that its guests boot.

# libvirt_tree DIR PACKAGE...: one copy of the Debian 13 tree is both the hypervisor and the makings of the image.
libvirt_tree() {
  cp -a --reflink=auto "$CACHE/trixie" "$1"
  # The kernel is only unpacked, since installing it would build an initramfs with every driver.
  quietly "installing ${*:2} in $1" unshare --mount --pid --fork --mount-proc chroot "$1" \
    env -u TMPDIR PATH="$SYSTEM_PATH" LC_ALL=C.UTF-8 DEBIAN_FRONTEND=noninteractive sh -ec "
      mount -t proc proc /proc; apt-get update; apt-get install -y --no-install-recommends ${*:2}; apt-get clean
      cd /tmp; apt-get download \$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print \$2 }')
      dpkg -x linux-image-*.deb /kernel; rm linux-image-*.deb"
}

# guest_files ROOT: emulation makes everything some twenty times slower, so a guest starts only what a worker needs.
guest_files() {
  local units=$1/etc/systemd/system unit
  rm -rf "$1"/{kernel,var/lib/apt/lists,usr/share/{doc,man,locale,qemu}} "$1"/usr/bin/{qemu-*,containerd*,ctr} \
    "$1"/etc/{machine-id,hostname,hosts,resolv.conf,ssh/ssh_host_*} "$1/var/lib/dbus/machine-id" \
    "$units"/{multi-user,sockets,timers,getty}.target.wants "$1/usr/lib/systemd/system-generators"
  cp -al "$CACHE"/libvirt/kernel/usr/lib/modules "$1/usr/lib/"
  touch "$1"/etc/{machine-id,resolv.conf}
  echo '127.0.0.1 localhost' >"$1/etc/hosts"
  systemctl_in "$1" enable ssh condor systemd-networkd
  rm -f "$1"/usr/lib/systemd/system/{sysinit,sockets,multi-user}.target.wants/* "$units"/{sysinit,cloud-config}.target.wants/*
  for unit in systemd-{journald.service,journald-dev-log.socket,tmpfiles-setup.service,udevd.service,udev-trigger.service}; do
    ln -s "../$unit" "$1/usr/lib/systemd/system/sysinit.target.wants/"
  done
  # cloud-init's generator would add its target, but systemd freezes if a generator takes 90 s.
  ln -s ../{systemd-user-sessions.service,cloud-init.target} "$1/usr/lib/systemd/system/multi-user.target.wants/"
  ln -s /dev/null "$units/systemd-networkd-persistent-storage.service"
  # Only networkd waits for udev.
  find "$1/usr/lib/udev/rules.d" -type f ! -name 80-net-setup-link.rules -delete
  mkdir "$units/systemd-udev-trigger.service.d"
  printf '%s\n' '[Service]' ExecStart= 'ExecStart=udevadm trigger --action=add --subsystem-match=net' \
    >"$units/systemd-udev-trigger.service.d/net.conf"
  sed -i 's/^hosts:.*/hosts: files/' "$1/etc/nsswitch.conf"
  # cloud-init uses it only for warnings, and would spend seconds on importing it.
  rm -r "$1/usr/lib/python3/dist-packages/jsonschema"
  sed -i /pam_systemd/d "$1/etc/pam.d/common-session"
  cat >"$1/etc/cloud/cloud.cfg.d/99-testbed.cfg" <<END
datasource_list: [NoCloud]
cloud_init_modules: [bootcmd, write_files, set_hostname, update_etc_hosts, users_groups, ssh]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts_user]
system_info: {network: {renderers: [networkd], activators: [networkd]}}
END
  cat >"$1/etc/condor/config.d/10-testbed" <<END
UPDATE_INTERVAL = 5
STARTD_DETECT_GPUS =
DOCKER =
SINGULARITY =
JAVA =
FILETRANSFER_PLUGINS = \$(LIBEXEC)/data_plugin
END
}

systemctl_in() { chroot "$1" systemctl --root=/ "${@:2}"; }

# guest_initramfs DIR: it loads the drivers, so that nothing waits for udev to do so.
guest_initramfs() {
  local module
  mkdir -p "$1"/{dev,root,modules}
  cp /usr/bin/busybox "$1/"
  for module in virtio_blk failover net_failover virtio_net virtio-rng fat vfat nls_cp437 nls_ascii; do
    find /kernel -name "$module.ko.xz" -exec busybox xzcat {} + >"$1/modules/$module.ko"
    [ ! -s "$1/modules/$module.ko" ] || echo "/busybox insmod /modules/$module.ko"
  done >"$1/load"
  printf '%s\n' '#!/busybox sh' '. /load' '/busybox mount -t devtmpfs dev /dev' \
    '/busybox mount -t ext4 -o noatime /dev/vda2 /root' 'exec /busybox switch_root /root /sbin/init' >"$1/init"
  chmod +x "$1/init"
  (cd "$1" && find . | busybox cpio -o -H newc)
}

# An emulated guest reads this machine's time stamp counter, whose rate is half the BogoMIPS. It is rounded to 10 MHz.
tsc_khz() { awk '/^bogomips/ { print int($3 / 20 + 0.5) * 10000; exit }' /proc/cpuinfo; }

# guest_boot_line TSC_KHZ: a starved guest that measures the rate itself can get a clock that is many times too fast.
# Even on a true clock, its services can outlast systemd's timeouts.
guest_boot_line() {
  echo 'DEFAULT /vmlinuz initrd=/initrd console=ttyS0 quiet net.ifnames=0 ipv6.disable=1' \
    'mitigations=off cryptomgr.notests init_on_alloc=0 audit=0 norandmaps' \
    "no_timer_check tsc=reliable clocksource=tsc tsc_early_khz=$1" \
    'systemd.default_timeout_start_sec=infinity systemd.service_watchdogs=0'
}

# guest_disk: runs in the tree, on /mnt/root. It needs no loop device.
guest_disk() {
  mount -t proc proc /proc
  cd /mnt || exit
  guest_initramfs initramfs >initrd
  busybox depmod -b /mnt/root/usr "$(ls root/usr/lib/modules)"
  truncate -s 2G disk
  printf '%s\n' '1MiB,31MiB,e,*' '32MiB,,83' | sfdisk -q disk
  dd if=/usr/lib/syslinux/mbr/mbr.bin of=disk conv=notrunc
  mformat -i disk@@1M -T $((31 * 2048)) -h 64 -s 32 -H 2048 ::
  mcopy -i disk@@1M /kernel/boot/vmlinuz-* ::vmlinuz
  mcopy -i disk@@1M initrd syslinux.cfg ::
  syslinux --offset $((1 << 20)) disk
  mkfs.ext4 -q -O ^has_journal,^metadata_csum -E offset=$((32 << 20)),nodiscard -d root disk 2016M
  qemu-img convert -O qcow2 disk base.qcow2
}

# guest_image DIR TSC_KHZ VERSION: the root is made of hard links into the tree, so its files are replaced and never edited.
guest_image() {
  mkdir -p "$1"
  cp -al "$CACHE/libvirt" "$1/root"
  guest_files "$1/root" 2>"$1/log"
  guest_boot_line "$2" >"$1/syslinux.cfg"
  # shellcheck disable=SC2016
  quietly "making the guests' image" unshare --mount --pid --fork sh -ec \
    'mount --bind "$1" "$2/mnt"; exec chroot "$2" env -i PATH="$3" bash -ec "$4"' sh "$1" "$CACHE/libvirt" \
    "$SYSTEM_PATH" "$(declare -f guest_initramfs guest_disk); guest_disk"
  rm -rf "$1"/{root,initramfs,initrd,disk,syslinux.cfg,log}
}

install_libvirt() {
  install_trixie
  cached libvirt libvirt_tree libvirt-{daemon,clients} libvirt-daemon-driver-{qemu,network,storage} qemu-system-x86 \
    qemu-utils nftables syslinux syslinux-common mtools e2fsprogs systemd-sysv udev cloud-init
  cached libvirt-image guest_image "$(tsc_khz)" "$(cksum <"$CHECKOUT/hack/testbed.d/libvirt-image.sh")"
}
