# shellcheck shell=bash
# Part slurm: Slurm with four nodes of eight CPUs and no accounting, behind an sshd on 127.0.0.1:2223.
# The nodes are machines on the frontend's tree, so they share its files and take their jobs with them when killed.

SLURM=$STATE/slurm

# slurm_settings CLUSTER CONTROLLER_ADDRESS: the lines of slurm.conf that every cluster of the testbed has.
slurm_settings() {
  cat <<END
ClusterName=$1
SlurmctldHost=$(hostname -s)($2)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmctldPidFile=/var/lib/slurm/slurmctld/pid
SlurmdSpoolDir=/var/lib/slurm/%n
SlurmdPidFile=/run/slurmd-%n.pid
SlurmdLogFile=/var/log/slurm/%n.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
KillWait=15
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
SlurmdTimeout=30
ReturnToService=2
END
}

# prepare_slurm DIR
prepare_slurm() {
  # slurmd would otherwise make cgroups on the host, even with no plugin that uses them.
  put "$1" /etc/slurm/cgroup.conf <<<CgroupPlugin=disabled
  in_tree "$1" install -d -o slurm /var/lib/slurm/slurmctld
  in_tree "$1" install -d -o munge /run/munge
  in_tree "$1" runuser -u munge -- mungekey --create --force
}

# start_slurm_controller SITE PORT
start_slurm_controller() {
  daemon "$1-munge" chroot --userspec munge:munge "$STATE/$1/root" munged --foreground --force
  await 60 in_tree "$STATE/$1" munge --no-input
  daemon "$1-controller" chroot "$STATE/$1/root" slurmctld -D
  await 60 listening "$2"
}

configure_slurm() {
  local gpu
  add_host_names "$SLURM" node{1..4}
  put "$SLURM" /etc/slurm/slurm.conf <<END
$(slurm_settings testbed 127.0.0.1)
GresTypes=gpu
MaxArraySize=10
MinJobAge=2
NodeName=DEFAULT CPUs=8 RealMemory=16000
NodeName=node1 NodeAddr=127.0.0.1 Port=6821 Features=fast
NodeName=node2 NodeAddr=127.0.0.1 Port=6822 Features=fast
NodeName=node3 NodeAddr=127.0.0.1 Port=6823
NodeName=node4 NodeAddr=127.0.0.1 Port=6824 Gres=gpu:4
PartitionName=main Nodes=ALL Default=YES
PartitionName=short Nodes=ALL MaxTime=1
END
  # Without device files Slurm only counts GPUs, and sets no CUDA_VISIBLE_DEVICES. These are copies of /dev/null.
  for gpu in {0..3}; do in_tree "$SLURM" mknod -m 666 "/srv/gpu$gpu" c 1 3; done
  put "$SLURM" /etc/slurm/gres.conf <<<'NodeName=node4 Name=gpu File=/srv/gpu[0-3]'
  prepare_slurm "$SLURM"
}

# slurm_node_ready SITE MACHINE NODE
# The controller remembers a killed node as it last was, so the node itself is asked too.
slurm_node_ready() {
  on_machine "$2" env SLURMD_NODENAME="$3" scontrol show slurmd &&
    [[ $(in_tree "$STATE/$1" sinfo -h -p main -n "$3" -o %T) =~ ^(idle|mixed|allocated|completing|drain[a-z]*)-?$ ]]
}

up_slurm() {
  local node
  install_trixie
  say "starting Slurm"
  if [ ! -d "$SLURM" ]; then
    make_frontend slurm trixie 2223
    wrap_commands slurm sbatch squeue scancel sinfo
    script scontrol "$STATE/bin/at-slurm scontrol"
    configure_slurm
  fi
  start_slurm_controller slurm 6817
  for node in node{1..4}; do boot "slurm-$node" "$SLURM" "$node" slurmd -D -N "$node"; done
  for node in node{1..4}; do await 60 slurm_node_ready slurm "slurm-$node" "$node"; done
  start_frontend slurm 2223
}

pool_slurm() {
  ssh_pool slurm <<END
slurm: {}
ssh: {host: 127.0.0.1, port: 2223, user: sweeper, secretRef: {name: slurm-ssh}}
limits: {cpu: 32, cpuPerJob: 8, gpu: 4, gpuPerJob: 4}
END
}
