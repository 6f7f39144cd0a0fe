# shellcheck shell=bash
# Part node: the scheduler, and a machine with a kubelet and containerd that claims sixteen CPUs and two GPUs.

NODE=$STATE/node

make_node_images() {
  busybox_root "$NODE/busybox"
  image_archive "$NODE/busybox" localhost/pause:1 '["sleep", "infinity"]' | put "$NODE" /srv/images/pause.tar
  image_archive "$NODE/busybox" localhost/busybox:1 '["sh"]' | put "$NODE" /srv/images/busybox.tar
  image_archive "$NODE/busybox" docker.io/library/busybox:stable '["sh"]' | put "$NODE" /srv/images/stable.tar
  python_root "$NODE/python"
  image_archive "$NODE/python" localhost/python:3 '["sh"]' | put "$NODE" /srv/images/python.tar
}

configure_node() {
  put "$NODE" /etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
disable_apparmor = true
# Lowering a score needs CAP_SYS_RESOURCE, which root may lack.
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "/etc/cni/net.d"}
END
  put "$NODE" /etc/cni/net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isGateway": true, "ipam":
  {"type": "host-local", "dataDir": "/run/cni", "subnet": "10.200.1.0/24",
   "routes": [{"dst": "$SANDBOX_ADDRESS/32"}, {"dst": "10.96.0.0/24"}]}}]}
END
  put "$NODE" /etc/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $SANDBOX_ADDRESS
authentication: {x509: {clientCAFile: $KUBE/ca.crt}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
failSwapOn: false
makeIPTablesUtilChains: false
nodeStatusUpdateFrequency: 2s
oomScoreAdj: 0
# It then fails where it would have changed a sysctl.
protectKernelDefaults: true
resolvConf: ""
# Part helm starts it.
clusterDNS: [$SANDBOX_ADDRESS]
clusterDomain: cluster.local
# An image that was collected could not be pulled again, and a full host disk is no reason to evict.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
  openssl rand -hex 16 | put "$NODE" /etc/machine-id
}

make_node() {
  local dir
  mount_tree "$NODE" trixie
  add_host_names "$NODE" node1
  # The kubelet reads of OOM kills there.
  add_device "$NODE" /dev/kmsg
  share "$NODE" "$KUBE" "$CACHE/kube"
  # An overlay cannot hold the layers of another, and logs are better on disk than in memory.
  for dir in /var/lib/containerd /var/lib/kubelet /var/log; do bind_into "$NODE" "$NODE$dir" "$dir"; done
  configure_node
  make_node_images
  add_at_command node
}

boot_node() {
  local functions version=v1
  if has_cgroup_v2; then version=v2; fi
  functions=$(declare -f pretend_sysctls pretend_cpus mount_cgroups run_node)
  renew_node_cgroups
  CGROUP=node boot node "$NODE" node1 bash -ec "$functions; run_node \"\$@\"" node 16 "$version" \
    "$CACHE/kube/bin/kubelet" --config /etc/kubelet.yaml --kubeconfig "$KUBE/admin.kubeconfig" --node-ip "$SANDBOX_ADDRESS"
  if has_cgroup_v2; then await 30 divide_node_cgroup; fi
}

# The boot id shows that the status is not left from before a kill.
node_ready() {
  local fields='{.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status} {.spec.taints}'
  [ "$(admin get node node1 -o jsonpath="$fields")" = "$(boot_id_of node) True " ]
}

# The kubelet and containerd exit on passing errors, and count on being started again, as systemd would.
node_serves() {
  running node || boot_node
  node_ready
}

obstacle_node() {
  if ! has_cgroups; then
    echo "the kubelet needs cgroups with the controllers ${V2_CONTROLLERS[*]}, and none can be made in /sys/fs/cgroup"
  elif [ ! -c /dev/kmsg ]; then
    echo "the kubelet needs /dev/kmsg"
  fi
}

up_node() {
  running kube-controller-manager || up_kube
  install_trixie
  say "starting the node"
  [ -d "$NODE" ] || make_node
  daemon kube-scheduler "$CACHE/kube/bin/kube-scheduler" --kubeconfig "$KUBE/admin.kubeconfig" \
    --secure-port 0 --leader-elect=false
  running node || boot_node
  await 120 node_serves
  # A kubelet that starts sets extended resources to zero, so this follows every boot.
  admin patch node node1 --subresource status --type merge \
    -p '{"status": {"capacity": {"nvidia.com/gpu": "2"}, "allocatable": {"nvidia.com/gpu": "2"}}}' >/dev/null
}

pool_node() {
  backend_pool node <<END
kubernetes: {image: "localhost/busybox:1"}
limits: {cpu: 8, cpuPerJob: 2, gpu: 2, gpuPerJob: 2}
END
}
