# shellcheck shell=bash
# The network, mount, IPC and process namespaces that hold every daemon. When their first process
# ends, the kernel ends the rest, so even a job that detached itself cannot outlive `down`.

INSTANCE=${SWEEPGRID_TESTBED:-default}
CACHE=${SWEEPGRID_TESTBED_CACHE:-/var/cache/sweepgrid-testbed}
STATE=/var/lib/sweepgrid-testbed/$INSTANCE
SYSTEM_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# Where pods, which have a loopback of their own, reach the sandbox. Slurm also needs an address besides 127.0.0.1.
SANDBOX_ADDRESS=10.200.0.1
# Many daemons run as root, and no namespace confines what these capabilities allow.
HOST_CAPABILITIES=-sys_boot,-sys_module,-sys_rawio,-sys_time
PATH=$PATH:$SYSTEM_PATH
umask 022

die() { echo "testbed: $*" >&2 && exit 1; }
say() { echo "testbed: $*" >&2; }

[[ $INSTANCE =~ ^[a-z0-9][a-z0-9-]*$ ]] || die "SWEEPGRID_TESTBED may hold only a-z, 0-9 and -"

# await SECONDS CMD...
await() {
  local limit=$1 end=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1 </dev/null; do
    if ((SECONDS >= end)); then
      say "giving up on: $*; the logs end as follows"
      tail -n 8 "$STATE"/log/* >&2 || true
      die "still failing after $limit s: $*"
    fi
    sleep 0.1
  done
}

# A process id is kept with its start time, since after a reboot it may be a stranger's.
start_time() { sed -E 's/.*\) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }'; }
pid_of() { cut -d' ' -f1 "$STATE/pid/$1"; }
running() {
  local pid started
  [ -f "$STATE/pid/$1" ] && read -r pid started <"$STATE/pid/$1" &&
    [ -n "$started" ] && [ "$(start_time "$pid")" = "$started" ]
}
ended() { ! running "$1"; }
gone() { [ -z "$(start_time "$1")" ]; }
sandbox_pid() { pid_of sandbox; }
need_sandbox() { running sandbox || die "not up; run: hack/testbed up PART..."; }

# detach NAME CMD...: CMD forks once to enter a process namespace, and its child is the daemon.
# It runs in the cgroup $CGROUP, or else in "main".
detach() {
  local name=$1 parent child
  shift
  (
    for fd in /proc/self/fd/*; do ((${fd##*/} <= 2)) || eval "exec ${fd##*/}>&-"; done
    join_cgroups "${CGROUP:-main}"
    cd / && exec setsid setpriv --bounding-set "$HOST_CAPABILITIES" \
      env -i PATH="$SYSTEM_PATH" HOME="$STATE/home" LANG=C.UTF-8 "$@"
  ) </dev/null >>"$STATE/log/$name.log" 2>&1 &
  parent=$!
  disown
  await 10 pgrep -P "$parent"
  child=$(pgrep -P "$parent") || die "$name ended at once; see $STATE/log/$name.log"
  echo "$child $(start_time "$child")" >"$STATE/pid/$name"
}

# daemon NAME CMD...: starts CMD inside, unless it is running.
daemon() {
  local name=$1
  shift
  running "$name" || detach "$name" nsenter --target "$(sandbox_pid)" --net --mount --ipc --pid -- "$@"
}

sandboxed() {
  nsenter --target "$(sandbox_pid)" --net --mount --ipc --pid -- env -i PATH="$SYSTEM_PATH" LANG=C.UTF-8 "$@"
}

# listening [ADDRESS:]PORT
listening() { [ -n "$(sandboxed ss -Hltn src "$([[ $1 == *:* ]] || echo :)$1")" ]; }

# Makes the kernel's settings read-only in this mount namespace, except for those that belong to the sandbox's network.
protect_sysctls() {
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  [ ! -e /proc/sysrq-trigger ] || mount --bind -o ro /proc/sysrq-trigger /proc/sysrq-trigger
}

start_sandbox() {
  ! running sandbox || return 0
  remove_cgroups
  rm -rf --one-file-system "$STATE"
  mkdir -p "$STATE"/{bin,home,log,pid}
  make_cgroups
  # The first process must reap orphans, which bash does while it waits.
  detach sandbox unshare --net --mount --propagation slave --pid --ipc --fork --mount-proc \
    bash -ec "$(declare -f protect_sysctls); protect_sysctls; ip link set lo up; ip address add $SANDBOX_ADDRESS/32 dev lo
      touch '$STATE/ready'; while :; do sleep infinity & wait; done"
  await 10 test -e "$STATE/ready"
}

descendants() {
  local child
  for child in $(pgrep -P "$1"); do echo "$child" && descendants "$child"; done
}

# An sshd takes its sessions with it, as in a real outage. The operator's jobs are left running.
kill_daemon() {
  local pids pid
  running "$1" || die "no daemon \"$1\" is running; there are: $(cd "$STATE/pid" 2>/dev/null && echo *)"
  mapfile -t pids < <(pid_of "$1" && if [ "$1" != operator ]; then descendants "$(pid_of "$1")"; fi)
  kill -KILL "${pids[@]}" 2>/dev/null || true
  # The first process of a machine is the last of that machine to go.
  for pid in "${pids[@]}"; do await 30 gone "$pid"; done
}

stop_sandbox() {
  [ -d "$STATE" ] || return 0
  ((EUID == 0)) || die "needs root"
  ! is_in_our_cgroups || die "down ends all that runs in the testbed, so it cannot be run through exec"
  say_peaks
  if running sandbox; then
    kill -KILL "$(sandbox_pid)"
    await 60 ended sandbox
  fi
  remove_cgroups
  rm -rf --one-file-system "$STATE"
  rmdir --ignore-fail-on-non-empty "${STATE%/*}"
}
