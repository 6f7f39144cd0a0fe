# shellcheck shell=bash
# Machines: a tree with a name, mounts and processes of its own, on the sandbox's network or on its LAN.
# A machine is a daemon, and killing it is a power cut.

# be_machine DIR HOSTNAME BOOT_ID CMD...: the first process of a machine, which lasts as long as CMD.
be_machine() {
  cd "$1/root" || exit
  hostname "$2"
  # User namespaces are refused under chroot, and nsenter would not enter one.
  pivot_root . .
  umount --lazy .
  cd /
  umount --lazy /proc 2>/dev/null || true
  mount -t proc proc /proc
  protect_sysctls
  mount -t sysfs -o ro sysfs /sys
  mkdir -p /run/boot
  mount -t tmpfs -o size=1m tmpfs /run/boot
  # A container may mount /proc only while one copy has nothing mounted over it.
  mkdir /run/boot/proc
  mount -t proc proc /run/boot/proc
  echo "$3" >/run/boot/id
  mount --bind /run/boot/id /proc/sys/kernel/random/boot_id
  # A shell starts what it puts in the background with SIGINT ignored, and jobs would inherit that.
  env --default-signal "${@:4}" &
  wait $!
}

# boot NAME DIR HOSTNAME CMD...: starts the machine unless it is running.
boot() {
  local name=$1 id
  ! running "$name" || return 0
  id=$(cat /proc/sys/kernel/random/uuid)
  daemon "$name" unshare ${OWN_NETWORK:+"$OWN_NETWORK"} --mount --uts --ipc --cgroup --pid --fork \
    bash -ec "$(declare -f protect_sysctls be_machine); be_machine \"\$@\"" init "$2" "$3" "$id" "${@:4}"
  await 30 booted "$name" "$id"
}

init_of() { pgrep -P "$(pid_of "$1")"; }
on_machine() {
  nsenter --target "$(init_of "$1")" --net --mount --uts --ipc --pid -- env -i PATH="$SYSTEM_PATH" LANG=C.UTF-8 "${@:2}"
}
boot_id_of() { on_machine "$1" cat /proc/sys/kernel/random/boot_id; }
booted() { [ "$(boot_id_of "$1")" = "$2" ]; }

# daemon_on MACHINE NAME CMD...
daemon_on() {
  running "$2" || detach "$2" nsenter --target "$(init_of "$1")" --net --mount --uts --ipc --pid -- "${@:3}"
}

# add_at_command NAME: at-NAME runs a command on the machine as root.
# Its first process is looked up at each call, since that changes with each boot.
add_at_command() {
  script "at-$1" "nsenter --target \"\$(pgrep -P \"\$(cut -d' ' -f1 $STATE/pid/$1)\")\" \
--net --mount --uts --ipc --pid -- env -i PATH=$SYSTEM_PATH"
}

# The LAN is a bridge in the sandbox. A machine on it has a network of its own, with no route but to the LAN.
LAN=10.201.0

make_lan() {
  sandboxed flock "$STATE/lan.lock" sh -ec "ip link show lan >/dev/null 2>&1 ||
    { ip link add lan type bridge; ip address add $LAN.1/24 dev lan; ip link set lan up; }"
}

# join_lan DIR HOSTNAME:NUMBER...: the tree knows these machines, and knows the sandbox by its address on the LAN.
join_lan() {
  local machine
  make_lan
  {
    printf '%s\n' '127.0.0.1 localhost' "$LAN.1 $(hostname)"
    for machine in "${@:2}"; do echo "$LAN.${machine#*:} ${machine%:*}"; done
  } | put "$1" /etc/hosts
}

# boot_on_lan NAME DIR HOSTNAME:NUMBER: starts an idle machine with the address $LAN.NUMBER, unless it is running.
boot_on_lan() {
  local number=${3#*:}
  ! running "$1" || return 0
  # The link of a machine that was killed may outlast it for a moment.
  sandboxed ip link delete "lan$number" 2>/dev/null || true
  OWN_NETWORK=--net boot "$1" "$2" "${3%:*}" sleep infinity
  nsenter --target "$(sandbox_pid)" --net -- sh -ec \
    "ip link add lan$number type veth peer name eth0 netns $(init_of "$1"); ip link set lan$number master lan up"
  nsenter --target "$(init_of "$1")" --net -- sh -ec \
    "ip link set lo up; ip address add $LAN.$number/24 dev eth0; ip link set eth0 up"
}

# answers ADDRESS PORT
answers() { sandboxed bash -c ": </dev/tcp/$1/$2"; }
