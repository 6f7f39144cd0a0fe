# shellcheck shell=bash
# Part arm: this checkout's runner for aarch64 as $STATE/arm/runner, and an emulated aarch64 machine with BusyBox and
# Dropbear, behind 127.0.0.1:2264. The guest has its files in memory, and shares none with the host.

ARM=$STATE/arm
ARM_PORT=2264
ARM_TARGET=aarch64-unknown-linux-gnu

# unpack_arm64: runs in the tree, and unpacks the guest's files into /guest and its kernel into /kernel.
unpack_arm64() {
  local apt=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::status=/dev/null) package
  apt-get "${apt[@]}" update
  apt-get "${apt[@]}" install -y --no-install-recommends --download-only busybox-static dropbear-bin
  for package in /var/cache/apt/archives/*.deb; do dpkg -x "$package" /guest; done
  rm -rf /guest/usr/share /guest/usr/lib/*/gconv
  apt-get "${apt[@]}" download "$(apt-cache "${apt[@]}" depends linux-image-cloud-arm64 | awk '/Depends/ { print $2 }')"
  dpkg -x linux-image-*.deb /kernel
  rm linux-image-*.deb
  mv /kernel/boot/vmlinuz-* /kernel/vmlinuz
}

# arm_tree DIR PACKAGE...: a copy of the Debian 13 tree, with the emulator, the linker and the makings of the guest.
arm_tree() {
  cp -a --reflink=auto "$CACHE/trixie" "$1"
  quietly "installing ${*:2} and a guest in $1" unshare --mount --pid --fork --mount-proc chroot "$1" \
    env -u TMPDIR PATH="$SYSTEM_PATH" LC_ALL=C.UTF-8 DEBIAN_FRONTEND=noninteractive bash -ec "
      mount -t proc proc /proc; apt-get update; apt-get install -y --no-install-recommends ${*:2}; apt-get clean
      $(declare -f unpack_arm64); unpack_arm64; apt-get clean"
}

install_arm() {
  install_trixie
  cached arm arm_tree qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  # The version is that of crates/runner/Cargo.toml. Its dependencies would only bring a second C compiler.
  cached arm-rust conda_packages --no-deps {rust,rust-std-x86_64-unknown-linux-gnu,"rust-std-$ARM_TARGET"}=1.94.0
}

# arm_initramfs SSH_DIR: runs in the tree, and prints the guest's only file system.
arm_initramfs() {
  local module
  cd /guest || exit
  mkdir -p dev etc/dropbear home/sweeper/.ssh modules proc sys
  install -d -m 1777 tmp var/tmp
  ln -s usr/{bin,lib,sbin} .
  for module in virtio_mmio failover net_failover virtio_net; do
    find /kernel -name "$module.ko.xz" -exec busybox xzcat {} + >"modules/$module.ko"
    [ ! -s "modules/$module.ko" ] || echo "insmod /modules/$module.ko"
  done >modules/load
  printf '%s\n' root:x:0:0::/:/bin/sh sweeper:x:1000:1000::/home/sweeper:/bin/sh >etc/passwd
  printf '%s\n' root:x:0: sweeper:x:1000: >etc/group
  echo '127.0.0.1 localhost arm' >etc/hosts
  cp "$1/host_key" etc/dropbear/
  cp "$1/client_key.pub" home/sweeper/.ssh/authorized_keys
  chown -R 1000:1000 home/sweeper
  find . | busybox cpio -o -H newc 2>/dev/null
}

make_arm() {
  mount_tree "$ARM" arm
  share "$ARM" "$ARM/ssh" "$ARM/build" "$CACHE/arm-rust" "${CARGO_HOME:-$HOME/.cargo}/registry"
  make_ssh_keys arm "$ARM_PORT" 127.0.0.1
  put "$ARM" /guest/init 755 <"$CHECKOUT/hack/testbed.d/arm-init.sh"
  in_tree "$ARM" bash -ec "$(declare -f arm_initramfs); arm_initramfs '$ARM/ssh' >/initrd"
  script aarch64-linux-gnu-gcc "nsenter --target $(sandbox_pid) --net --mount --ipc --pid -- \
env -i PATH=$SYSTEM_PATH chroot $ARM/root aarch64-linux-gnu-gcc"
  script at-arm "ssh -F none -o BatchMode=yes -o ConnectTimeout=10 -o IdentitiesOnly=yes -o IdentityAgent=none \
-o UserKnownHostsFile=$ARM/ssh/known_hosts -i $ARM/ssh/client_key -p $ARM_PORT sweeper@127.0.0.1"
}

# Cargo runs outside the sandbox, where it can fetch the crates that it lacks. Only GCC runs in the tree.
build_arm_runner() {
  quietly "building the runner for aarch64" env PATH="$CACHE/arm-rust/bin:$PATH" CARGO_TARGET_DIR="$ARM/build" \
    CARGO_BUILD_BUILD_DIR="$ARM/build" CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER="$STATE/bin/aarch64-linux-gnu-gcc" \
    "$CHECKOUT/hack/runner" "$ARM_TARGET" "$ARM/runner"
}

obstacle_arm() { [ "$(uname -m)" = x86_64 ] || echo "its cross compiler is installed only on x86_64"; }

up_arm() {
  install_arm
  say "starting the aarch64 guest"
  [ -d "$ARM" ] || make_arm
  # With restrict=on, the guest cannot reach even the sandbox. This processor is among the quickest to emulate.
  daemon arm chroot --userspec nobody:nogroup "$ARM/root" qemu-system-aarch64 -nodefaults -display none -serial stdio \
    -machine virt -accel tcg -cpu cortex-a72 -smp 2 -m 512M -no-reboot -device virtio-net-device,netdev=net \
    -netdev "user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:$ARM_PORT-:22" \
    -kernel /kernel/vmlinuz -initrd /initrd -append 'quiet panic=-1 ipv6.disable=1 mitigations=off cryptomgr.notests'
  build_arm_runner
  # The emulator listens before its guest does, so only a login tells.
  await 180 sandboxed "$STATE/bin/at-arm" true
}

pool_arm() {
  ssh_pool arm <<END
hosts: {names: [127.0.0.1]}
ssh: {port: $ARM_PORT, user: sweeper, secretRef: {name: arm-ssh}}
limits: {cpu: 2, cpuPerJob: 2}
END
}
