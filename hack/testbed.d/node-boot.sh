# shellcheck shell=bash
# What the node does when it boots. These functions run inside its machine, with none of the testbed's variables.

# The kubelet wants these values, and would set them for the whole host. It is shown files that hold them already.
pretend_sysctls() {
  local setting file
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
}

# The kubelet counts the CPUs that sysfs describes, and has no setting for their number.
# It confines pods to those that have a topology, so only the real ones are given one.
pretend_cpus() {
  local cpu system=/sys/devices/system
  mount -t tmpfs tmpfs "$system"
  for ((cpu = 0; cpu < $1; cpu++)); do
    mkdir -p "$system/cpu/cpu$cpu/topology"
    taskset -c "$cpu" true 2>/dev/null || continue
    echo "$cpu" >"$system/cpu/cpu$cpu/topology/core_id"
    echo 0 >"$system/cpu/cpu$cpu/topology/physical_package_id"
  done
  echo "0-$(($1 - 1))" >"$system/cpu/online"
}

# mount_cgroups v1|v2: in a cgroup namespace, the root of each mount is the node's own cgroup.
mount_cgroups() {
  local controllers
  if [ "$1" = v2 ]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    # divide_node_cgroup does this from outside.
    until grep -q memory /sys/fs/cgroup/cgroup.subtree_control; do sleep 0.2; done
    return
  fi
  mount -t tmpfs tmpfs /sys/fs/cgroup
  awk -F: '$2 != "" { print $2 }' /proc/self/cgroup | while read -r controllers; do
    mount --mkdir -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done
}

# run_node CPUS CGROUP_VERSION KUBELET...: returns when either daemon ends.
run_node() {
  local image
  mount --mkdir -t tmpfs tmpfs /run/containerd
  mount --mkdir -t tmpfs tmpfs /run/netns
  mount --mkdir -t tmpfs tmpfs /run/cni
  pretend_sysctls
  pretend_cpus "$1"
  mount_cgroups "$2"
  # The machine's mounts were made private first, so nothing spreads beyond it.
  mount --make-rshared /
  containerd &
  # ctr waits for the socket.
  for image in /srv/images/*.tar; do ctr --connect-timeout 60s -n k8s.io images import "$image"; done
  "${@:3}" &
  wait -n
}
