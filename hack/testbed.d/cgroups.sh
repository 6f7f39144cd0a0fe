# shellcheck shell=bash
# The testbed's cgroups, which bound its memory and its processes. $STATE/cgroups names one for each hierarchy.
# Each has up to two children: "node" for the kubelet and its pods, and "main" for everything else.

# The kubelet needs all four.
V2_CONTROLLERS=(cpu cpuset memory pids)

# A host has either v2 alone, or its controllers on v1.
has_cgroup_v2() { [ -f /sys/fs/cgroup/cgroup.controllers ]; }

# The host keeps a quarter of its memory, and half of the 32,768 process ids that are the kernel's default.
memory_limit() { awk '/^MemTotal:/ { printf "%.0f\n", $2 * 1024 * 3 / 4 }' /proc/meminfo; }
PROCESS_LIMIT=16384

# Under v1 ours lie below the caller's own, so that its limits hold too.
v1_parents() {
  local controllers path mounted
  while IFS=: read -r _ controllers path; do
    [ -n "$controllers" ] || continue
    mounted=$(findmnt -nf -t cgroup -O "$controllers" -o TARGET) || continue
    [ ! -w "$mounted" ] || echo "$mounted${path%/}"
  done </proc/self/cgroup
}

gives_children_the_controllers() {
  local controller
  for controller in "${V2_CONTROLLERS[@]}"; do grep -qsw "$controller" "$1/cgroup.subtree_control" || return 1; done
}
give_children_the_controllers() { echo "${V2_CONTROLLERS[*]/#/+}" >"$1/cgroup.subtree_control"; }

# Under v2 a cgroup that holds processes, as the caller's does, can give no controllers to children. So ours lies in
# the nearest one above it that does. Failing that, they are enabled at the top, as any container runtime would do.
v2_parent() {
  local path
  path=$(sed -n 's/^0:://p' /proc/self/cgroup)
  until [ -z "$path" ] || gives_children_the_controllers "/sys/fs/cgroup$path"; do path=${path%/*}; done
  if ! gives_children_the_controllers "/sys/fs/cgroup$path"; then
    give_children_the_controllers /sys/fs/cgroup 2>/dev/null || return 0
    say "enabled the controllers ${V2_CONTROLLERS[*]} in /sys/fs/cgroup/cgroup.subtree_control"
  fi
  [ ! -w "/sys/fs/cgroup$path" ] || echo "/sys/fs/cgroup$path"
}

# make_cgroup DIR
make_cgroup() {
  mkdir -p "$1"
  # Under v1 a new cpuset has no CPUs, and admits no process.
  if ! has_cgroup_v2 && [ -f "$1/cpuset.cpus" ]; then cp "$1"/../cpuset.{cpus,mems} "$1"; fi
}

make_cgroups() {
  local parent dir
  : >"$STATE/cgroups"
  for parent in $(if has_cgroup_v2; then v2_parent; else v1_parents; fi); do
    dir=$parent/sweepgrid-testbed-$INSTANCE
    echo "$dir" >>"$STATE/cgroups"
    make_cgroup "$dir"
    if has_cgroup_v2; then give_children_the_controllers "$dir"; fi
    set_limit "$dir" memory.max "$(memory_limit)"
    set_limit "$dir" memory.limit_in_bytes "$(memory_limit)"
    set_limit "$dir" pids.max "$PROCESS_LIMIT"
  done
  has_cgroups || say "no cgroup can be made here, so nothing bounds the testbed's memory and processes"
}

# set_limit DIR FILE VALUE: a hierarchy of v1 has only the files of its own controllers. One with no limit gets no "main".
set_limit() {
  [ -f "$1/$2" ] || return 0
  echo "$3" >"$1/$2"
  mkdir -p "$1/main"
}

our_cgroups() { cat "$STATE/cgroups" 2>/dev/null || true; }
has_cgroups() { [ -s "$STATE/cgroups" ]; }

# join_cgroups main|node: moves this shell. It starts no process, which `detach` would take for the daemon.
join_cgroups() {
  local dir
  while read -r dir; do
    [ ! -d "$dir/$1" ] || echo "$BASHPID" >"$dir/$1/cgroup.procs"
  done <"$STATE/cgroups"
}

# A kubelet that was killed leaves the cgroups of its pods behind.
renew_node_cgroups() {
  local dir
  for dir in $(our_cgroups); do
    await 30 remove_cgroup "$dir/node"
    make_cgroup "$dir/node"
  done
}

# Under v2 the node's daemons must leave its top cgroup before that can give controllers to the pods'.
# This fails if one of them forks meanwhile, and is then tried again.
divide_node_cgroup() {
  local dir pid
  dir=$(our_cgroups)/node
  mkdir -p "$dir/daemons"
  for pid in $(<"$dir/cgroup.procs"); do echo "$pid" >"$dir/daemons/cgroup.procs"; done
  give_children_the_controllers "$dir"
}

# Under v2 a process that the caller's namespace does not show is listed as 0, which to kill means the caller's own group.
processes_in() { find "$1" -name cgroup.procs -exec cat {} + 2>/dev/null | grep -vx 0 || true; }

is_in_our_cgroups() { grep -q "/sweepgrid-testbed-$INSTANCE/" /proc/self/cgroup; }

# remove_cgroup DIR: also ends what is left in it, such as the jobs of a local pool that was started with `exec`.
remove_cgroup() {
  [ -d "$1" ] || return 0
  processes_in "$1" | xargs -r kill -KILL
  find "$1" -depth -type d -exec rmdir {} +
}

remove_cgroups() {
  local dir
  for dir in $(our_cgroups); do await 60 remove_cgroup "$dir"; done
  rm -f "$STATE/cgroups"
}

# Says how near the testbed came to its limits. Older kernels keep fewer of these figures.
say_peaks() {
  local dir file kills
  for dir in $(our_cgroups); do
    for file in "$dir"/memory.{peak,max_usage_in_bytes}; do
      [ ! -f "$file" ] || say "at most $(($(<"$file") >> 20)) of $(($(memory_limit) >> 20)) MiB were used, with cached files"
    done
    [ ! -f "$dir/pids.peak" ] || say "at most $(<"$dir/pids.peak") of $PROCESS_LIMIT threads ran"
    kills=$(grep -hs '^oom_kill [1-9]' "$dir"/main/memory.{events,oom_control} || true)
    [ -z "$kills" ] || say "${kills#* } processes outside the node were killed for want of memory"
  done
}
