# shellcheck shell=bash
# Part helm: Helm, the Containerfile's image on the node, and what an operator in a pod needs: Services, DNS, and a way
# to OAR's frontend, to S3 and to part ec2, at their ports of $SANDBOX_ADDRESS.

HELM=$STATE/helm

# The build that the tests have made already. `cargo build` has other features, and would compile much of it again.
tested_binary() {
  (cd "$CHECKOUT" && cargo test --locked --no-run --test e2e --message-format json-render-diagnostics) |
    sed -n 's|.*"executable":"\([^"]*/sweepgrid\)".*|\1|p'
}

# run_buildah WORK TAG: in a mount namespace of its own, so that its storage and caches stay under WORK.
run_buildah() {
  local work=$1 container policy=(--signature-policy "$CACHE/helm/etc/containers/policy.json")
  mkdir "$work/containers"
  mount --mkdir --bind "$work/containers" /var/lib/containers
  printf '%s\n' '[storage]' 'driver = "overlay"' 'graphroot = "/var/lib/containers/storage"' "runroot = \"$work/run\"" \
    >"$work/storage.conf"
  # It looks for netavark, though a build in a chroot makes no network.
  printf '%s\n' '[engine]' "helper_binaries_dir = [\"$CACHE/helm/bin\", \"$CACHE/helm/lib/podman\"]" \
    '[network]' "network_config_dir = \"$work/networks\"" >"$work/containers.conf"
  export PATH=$CACHE/helm/bin:$PATH BUILDAH_ISOLATION=chroot TMPDIR=$work
  export CONTAINERS_CONF=$work/containers.conf CONTAINERS_STORAGE_CONF=$work/storage.conf
  container=$(buildah from "${policy[@]}" scratch)
  cp -a "$CACHE/base/." "$(buildah mount "$container")"
  buildah commit "${policy[@]}" --rm "$container" localhost/debian
  # By default it would raise its limits, which root may not be allowed to.
  buildah build "${policy[@]}" --pull=never --build-arg BASE=localhost/debian --build-context "binary=$work/binary" \
    --ulimit nofile=1024:1024 --ulimit nproc=4096:4096 -t "$2" "$CHECKOUT"
  buildah push "${policy[@]}" "$2" "docker-archive:$work/image.tar:$2"
}

# load_image SOURCES BINARY [TAG]: by default the image gets the name that the chart uses.
load_image() {
  local binary=$2 sum tag work=$HELM/build
  tag=docker.io/library/sweepgrid:${3:-$("$binary" --version | cut -d' ' -f2)}
  sum=$(cat "$binary" "$1"/{Containerfile,hack/image-root} | cksum)
  [ "$(cat "$HELM/${tag##*:}.sum" 2>/dev/null)" != "$sum" ] || return 0
  rm -rf --one-file-system "$work"
  install -D --strip "$binary" "$work/binary/sweepgrid"
  quietly "building the image" env CACHE="$CACHE" CHECKOUT="$1" \
    unshare --mount bash -ec "$(declare -f run_buildah); run_buildah \"\$@\"" build "$work" "$tag"
  on_machine node ctr -n k8s.io images import - <"$work/image.tar" >/dev/null
  say "the image has $(du -m "$work/image.tar" | cut -f1) MB, of which the binary has $(du -m "$work/binary" | cut -f1)"
  rm -rf --one-file-system "$work"
  echo "$sum" >"$HELM/${tag##*:}.sum"
}

# kube-proxy's defaults would resize the host's table of connections. It is told not to, and /proc/sys is read-only.
start_services() {
  [ -d "$HELM/root" ] || { mount_tree "$HELM" base && share "$HELM" "$KUBE" "$CACHE/kube"; }
  # This setting belongs to the sandbox's own network.
  sandboxed sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
  daemon kube-proxy unshare --mount sh -ec "mount --bind -o ro /proc/sys '$HELM/root/proc/sys'; exec chroot \"\$@\"" proxy \
    "$HELM/root" "$CACHE/kube/bin/kube-proxy" --kubeconfig "$KUBE/admin.kubeconfig" --hostname-override node1 \
    --proxy-mode nftables --masquerade-all --oom-score-adj 0 --healthz-bind-address 127.0.0.1:10256 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  admin apply -f - >/dev/null <<END
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: kubernetes, labels: {kubernetes.io/service-name: kubernetes}}
addressType: IPv4
endpoints: [{addresses: [$SANDBOX_ADDRESS]}]
ports: [{name: https, port: 6443}]
END
  cat >"$HELM/Corefile" <<END
. {
  bind $SANDBOX_ADDRESS
  kubernetes cluster.local {
    kubeconfig $KUBE/admin.kubeconfig testbed
    noendpoints
  }
}
END
  daemon coredns "$CACHE/helm/bin/coredns" -conf "$HELM/Corefile"
  await 60 sandboxed curl --fail http://127.0.0.1:10256/healthz
  await 60 listening "$SANDBOX_ADDRESS:53"
}

# A pod has a loopback of its own. These settings and rules belong to the sandbox's network.
open_loopback_to_pods() {
  sandboxed sh -c 'echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet'
  in_tree "$HELM" nft -f - <<END
table ip testbed
delete table ip testbed
table ip testbed {
  chain pods {
    type nat hook prerouting priority dstnat
    iifname pods ip daddr $SANDBOX_ADDRESS tcp dport { 2222, 2230, 5000, 8333 } dnat to 127.0.0.1
  }
}
END
}

obstacle_helm() { obstacle_node; }

up_helm() {
  running node || up_node
  cached helm conda_packages kubernetes-helm=4 buildah=1 netavark coredns
  cached base debian_tree trixie nftables
  say "starting Services and DNS"
  mkdir -p "$HELM"
  script helm "env HOME=$STATE/home $CACHE/helm/bin/helm"
  start_services
  open_loopback_to_pods
  load_image "$CHECKOUT" "${SWEEPGRID_TESTBED_BINARY:-$(tested_binary)}"
  [ -z "${SWEEPGRID_RELEASED:-}" ] || load_image "$SWEEPGRID_RELEASED"{,/bin/sweepgrid} released
}
