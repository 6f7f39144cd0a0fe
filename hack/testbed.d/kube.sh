# shellcheck shell=bash
# Part kube: etcd, the API server and the controller manager, with our CRDs.

KUBE=$STATE/kube
# A real control plane has processors of its own. This one serves all tests at once, and must not wait behind them.
# Where the kernel shares the processors by session, it is the session's niceness that counts.
# shellcheck disable=SC2016
CONTROL_PLANE=(sh -c '[ ! -w /proc/self/autogroup ] || echo -10 >/proc/self/autogroup; exec nice -n -10 "$@"' -)
admin() { sandboxed HOME="$STATE/home" "$CACHE/kube/bin/kubectl" --kubeconfig "$KUBE/admin.kubeconfig" "$@"; }

make_kube_credentials() {
  local token
  install -d -m 700 "$KUBE"
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=testbed \
    -keyout "$KUBE/ca.key" -out "$KUBE/ca.crt" 2>/dev/null
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=kube-apiserver \
    -CA "$KUBE/ca.crt" -CAkey "$KUBE/ca.key" -keyout "$KUBE/api.key" -out "$KUBE/api.crt" \
    -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1,IP:10.96.0.1 2>/dev/null
  openssl ecparam -name prime256v1 -genkey -noout -out "$KUBE/accounts.key"
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$KUBE/tokens.csv"
  cat >"$KUBE/audit.yaml" <<END
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, verbs: [create, update, patch, delete, deletecollection]}]
END
  cat >"$KUBE/admin.kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: testbed
clusters: [{name: testbed, cluster: {server: "https://127.0.0.1:6443", certificate-authority: "$KUBE/ca.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: testbed, context: {cluster: testbed, user: admin}}]
END
}

# The etcd of conda-forge is too old to be asked how far a watch has come, and would have to keep telling every watch.
install_kube() {
  cached kube conda_packages kubernetes-server=1.34 kubernetes-client=1.34
  install_trixie
  cached etcd debian_layer etcd-server
}

up_kube() {
  local bin=$CACHE/kube/bin
  install_kube
  say "starting Kubernetes"
  [ -f "$KUBE/admin.kubeconfig" ] || make_kube_credentials
  daemon etcd "${CONTROL_PLANE[@]}" "$CACHE/etcd/usr/bin/etcd" --data-dir "$KUBE/etcd" --listen-peer-urls http://127.0.0.1:2380 \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
    --heartbeat-interval 500 --election-timeout 2500 --unsafe-no-fsync
  await 60 sandboxed curl -fs http://127.0.0.1:2379/health
  # Pods reach it at the sandbox's address, as the Service 10.96.0.1.
  # Collecting its garbage less often costs memory, and saves processor time, of which the tests have less.
  daemon kube-apiserver "${CONTROL_PLANE[@]}" env GOGC=300 "$bin/kube-apiserver" --etcd-servers http://127.0.0.1:2379 \
    --bind-address 0.0.0.0 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --tls-cert-file "$KUBE/api.crt" --tls-private-key-file "$KUBE/api.key" \
    --kubelet-client-certificate "$KUBE/api.crt" --kubelet-client-key "$KUBE/api.key" \
    --kubelet-preferred-address-types InternalIP \
    --token-auth-file "$KUBE/tokens.csv" --client-ca-file "$KUBE/ca.crt" --authorization-mode RBAC \
    --service-account-key-file "$KUBE/accounts.key" --service-account-signing-key-file "$KUBE/accounts.key" \
    --service-account-issuer https://kubernetes.default.svc --service-cluster-ip-range 10.96.0.0/24 \
    --audit-policy-file "$KUBE/audit.yaml" --audit-log-path "$KUBE/audit.log"
  await 120 admin get --raw /readyz
  # The garbage collector learns of a new kind only every 30 s, so the CRDs come before it.
  admin apply --server-side --force-conflicts -f "$CHECKOUT/crds" >/dev/null
  await 60 admin wait --for=condition=Established crd --all
  # A claim on a volume that was made for it is bound only at the binder's next round, by default within 15 s.
  daemon kube-controller-manager "$bin/kube-controller-manager" --kubeconfig "$KUBE/admin.kubeconfig" \
    --secure-port 0 --leader-elect=false --service-account-private-key-file "$KUBE/accounts.key" \
    --root-ca-file "$KUBE/ca.crt" --flex-volume-plugin-dir "$KUBE/flex" --pvclaimbinder-sync-period 1s
  await 120 admin get serviceaccount default
}
