# shellcheck shell=bash
# Part gridengine: Grid Engine with two nodes of 16 slots on the LAN, behind an sshd on 127.0.0.1:2233.
# Its parallel environments are smp, for one node, and mpi4, with four slots on each node.

GRIDENGINE=$STATE/gridengine
GRIDENGINE_NODES=(ge1:11 ge2:12)

at_gridengine() { in_tree "$GRIDENGINE" env SGE_ROOT=/var/lib/gridengine SGE_CELL=default "$@"; }

# The layer's packages are only unpacked, so this does what their scripts would.
make_gridengine_cell() {
  local common=/var/lib/gridengine/default/common spool=/var/spool/gridengine
  add_user "$GRIDENGINE" sgeadmin 990 --system
  at_gridengine install -d -o sgeadmin "$common" "$spool"/{,spooldb,qmaster,execd} /run/gridengine
  at_gridengine cp /usr/share/gridengine/default-bootstrap "$common/bootstrap"
  hostname | put "$GRIDENGINE" "$common/act_qmaster"
  at_gridengine chown sgeadmin "$common/act_qmaster"
  # Failed jobs would be reported by mail, and ended ones would reach qacct only after 15 s.
  at_gridengine sed -i -E -e 's|^(mailer +).*|\1/bin/true|' -e 's/flush_time=00:00:15/& accounting_flush_time=00:00:00/' \
    -e 's/^(load_report_time +).*/\100:00:05/' /usr/share/gridengine/default-configuration
  at_gridengine runuser -u sgeadmin -- /usr/share/gridengine/scripts/init_cluster /var/lib/gridengine default "$spool/spooldb" sgeadmin >/dev/null
}

quiet_qconf() { at_gridengine qconf "$@" >>"$STATE/log/gridengine-master.log" 2>&1 || die "failed: qconf $*"; }

# qconf_from OPTION: gives standard input to an option of qconf that takes a file.
qconf_from() {
  put "$GRIDENGINE" /srv/qconf
  quiet_qconf "$1" /srv/qconf
}

# add_parallel_environment NAME ALLOCATION_RULE
add_parallel_environment() {
  printf '%s\n' "pe_name $1" 'slots 9999' 'user_lists NONE' 'xuser_lists NONE' 'start_proc_args NONE' 'stop_proc_args NONE' \
    "allocation_rule $2" 'control_slaves TRUE' 'job_is_first_task FALSE' 'urgency_slots min' 'accounting_summary FALSE' \
    'qsort_args NONE' | qconf_from -Ap
}

configure_gridengine() {
  local node names=("${GRIDENGINE_NODES[@]%:*}")
  quiet_qconf -as "$(hostname)"
  at_gridengine qconf -ssconf | sed -E -e 's/^(schedule_interval +).*/\10:0:2/' -e 's/^(flush_(submit|finish)_sec +).*/\11/' \
    -e 's/^(job_load_adjustments +).*/\1NONE/' | qconf_from -Msconf
  { at_gridengine qconf -sc | sed -E '/^h_vmem/s/YES +NO +0/YES YES 2G/' && echo 'gpu gpu INT <= YES JOB 0 0'; } | qconf_from -Mc
  for node in "${names[@]}"; do
    printf '%s\n' "hostname $node" 'complex_values h_vmem=64G,gpu=2' {load_scaling,user_lists,xuser_lists,projects,xprojects}' NONE' \
      {usage_scaling,report_variables}' NONE' | qconf_from -Ae
    quiet_qconf -ah "$node"
  done
  # shellcheck disable=SC2016
  add_parallel_environment smp '$pe_slots'
  add_parallel_environment mpi4 4
  at_gridengine qconf -sq | sed -E -e 's/^(qname +).*/\1all.q/' -e "s/^(hostlist +).*/\1${names[*]}/" -e 's/^(slots +).*/\116/' \
    -e 's/^(load_thresholds +).*/\1NONE/' -e 's/^(pe_list +).*/\1smp mpi4/' | qconf_from -Aq
}

gridengine_node_ready() { at_gridengine qselect -q "all.q@$1" && ! at_gridengine qselect -qs u -q "all.q@$1"; }

up_gridengine() {
  local node fresh=false daemon=(env SGE_ND=1 SGE_ROOT=/var/lib/gridengine SGE_CELL=default)
  install_trixie
  cached gridengine debian_layer gridengine-master gridengine-exec gridengine-client
  say "starting Grid Engine"
  if [ ! -d "$GRIDENGINE" ]; then
    fresh=true
    make_frontend gridengine gridengine 2233 trixie
    wrap_commands gridengine qsub qstat qdel qacct
    share_mpi "$GRIDENGINE"
    join_lan "$GRIDENGINE" "${GRIDENGINE_NODES[@]}"
    make_gridengine_cell
  fi
  daemon gridengine-master chroot "$GRIDENGINE/root" "${daemon[@]}" /usr/lib/gridengine/sge_qmaster
  await 60 at_gridengine qconf -sh
  if $fresh; then configure_gridengine; fi
  for node in "${GRIDENGINE_NODES[@]}"; do
    boot_on_lan "gridengine-${node%:*}" "$GRIDENGINE" "$node"
    daemon_on "gridengine-${node%:*}" "gridengine-${node%:*}-execd" "${daemon[@]}" env --default-signal /usr/lib/gridengine/sge_execd
  done
  for node in "${GRIDENGINE_NODES[@]}"; do await 60 gridengine_node_ready "${node%:*}"; done
  start_frontend gridengine 2233
}

pool_gridengine() {
  ssh_pool gridengine <<END
gridEngine:
  parallelEnvironment: smp
  multiNode: {parallelEnvironment: mpi4, slotsPerNode: 4}
  memoryResource: h_vmem
  gpuResource: gpu
ssh: {host: 127.0.0.1, port: 2233, user: sweeper, secretRef: {name: gridengine-ssh}}
limits: {cpu: 32, cpuPerJob: 8}
END
}
