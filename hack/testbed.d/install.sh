# shellcheck shell=bash
# What the testbed installs. Daemons go under the cache, never onto the host.

HOST_TOOLS=(debootstrap:debootstrap ip:iproute2 ssh:openssh-client openssl:openssl pgrep:procps
  nsenter:util-linux cc:build-essential curl:curl)

say_needs() {
  cat <<END
This needs root, to make a network namespace with no route out, and installs:
  on the host with apt, if missing: ${HOST_TOOLS[*]#*:} python3-venv
  in $CACHE (about 6 GB for all parts; remove it when you like):
    Kubernetes, Apptainer, SeaweedFS, Python, shellcheck and ruff from conda-forge, and moto from PyPI
    a Debian 12 tree with OAR, PostgreSQL and OpenSSH
    a Debian 13 tree with Slurm, HTCondor, containerd, BusyBox, OpenSSH, Python, a C compiler and GNU parallel
    for part kube, a layer over that tree with etcd
    for part centre, a layer with slurmdbd, MariaDB, pam_oath and bindfs
    for parts gridengine and arc, a layer each with Grid Engine and ARC
    for parts mpi and mpi-oar, Open MPI and MPICH from conda-forge
    for part nfs, another layer with QEMU, a kernel and the NFS server
    for part oar-next, another Debian 13 tree with OAR, PostgreSQL and OpenSSH
    for part libvirt, a copy of the first with libvirt, QEMU and cloud-init, and a disk image made of it
    for parts helm and gitops, buildah, Helm, Flux, kustomize, Lua, kube-proxy and CoreDNS
    for part peers, GNU parallel
    for part wheels, tqdm from PyPI
    for parts browser, monitoring and python, Chromium, Prometheus and Python with packages
It runs in cgroups of its own, with at most three quarters of the memory, which down removes. Under cgroup v2 it enables
the controllers ${V2_CONTROLLERS[*]} at the top of the hierarchy if they are not yet, and leaves them so.
END
}

check_prerequisites() {
  command -v cargo >/dev/null || die "cargo is not on PATH; install Rust 1.95 or later (with sudo: sudo -E env PATH=\"\$PATH\" ...)"
  command -v micromamba >/dev/null || die "micromamba is not on PATH; install it, then run this again"
  ((EUID == 0)) || die "needs root; try: sudo -E env PATH=\"\$PATH\" ..."
}

# quietly WHAT CMD...: shows the command's output only if it fails.
quietly() {
  local what=$1 output
  shift
  say "$what"
  output=$("$@" 2>&1 </dev/null) || { tail -n 30 <<<"$output" >&2 && die "failed: $what"; }
}

install_host_tools() {
  local tool missing=()
  for tool in "${HOST_TOOLS[@]}"; do command -v "${tool%:*}" >/dev/null || missing+=("${tool#*:}"); done
  /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || die "install these first: ${missing[*]}"
  # One broken third-party source fails the update, though Debian's own lists have arrived.
  apt-get update -qq >/dev/null 2>&1 || true
  quietly "installing ${missing[*]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}"
}

# cached NAME FUNCTION ARG...: runs FUNCTION DIR ARG... unless it has completed with these arguments.
cached() {
  local dir=$CACHE/$1 build=$2
  shift 2
  mkdir -p "$CACHE"
  (
    flock 9
    [ "$(cat "$dir.done" 2>/dev/null)" != "$*" ] || exit 0
    rm -rf --one-file-system "$dir" "$dir.done"
    "$build" "$dir" "$@" 9>&-
    echo "$*" >"$dir.done"
  ) 9>"$dir.lock"
}

conda_packages() {
  local dir=$1
  shift
  # All environments share one cache of packages.
  quietly "installing $* from conda-forge" flock "$CACHE/conda.lock" \
    micromamba create -y --root-prefix "$CACHE/conda" -p "$dir" --override-channels -c conda-forge "$@"
}

# debian_tree DIR SUITE PACKAGE...: in namespaces of its own, so that no mount or daemon stays behind.
debian_tree() {
  local dir=$1 suite=$2 apart=(unshare --mount --pid --fork --mount-proc)
  shift 2
  quietly "installing Debian $suite in $dir" "${apart[@]}" debootstrap --variant=minbase "$suite" "$dir"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$dir/usr/sbin/policy-rc.d"
  cp /etc/hosts "$dir/etc/hosts"
  echo force-unsafe-io >"$dir/etc/dpkg/dpkg.cfg.d/unsafe-io"
  quietly "installing $* there" "${apart[@]}" chroot "$dir" \
    env -u TMPDIR PATH="$SYSTEM_PATH" LC_ALL=C.UTF-8 DEBIAN_FRONTEND=noninteractive sh -ec \
    "mount -t proc proc /proc; apt-get update; apt-get install -y --no-install-recommends $*; apt-get clean"
}

# debian_layer DIR PACKAGE...: the files that these packages would add to the Debian 13 tree, to be mounted over it.
# They are only unpacked, which takes seconds, and so none of their scripts has run.
debian_layer() {
  mkdir -p "$1/work"
  # shellcheck disable=SC2016
  quietly "unpacking ${*:2} in $1" unshare --mount --pid --fork env -u TMPDIR PATH="$SYSTEM_PATH" bash -ec '
    cd "$1/work"; mount -t tmpfs -o size=2g tmpfs .; cd "$1/work"; mkdir upper work root
    mount -t overlay overlay -o "lowerdir=$2,upperdir=upper,workdir=work" root
    mount --bind "$1" root/mnt
    chroot root apt-get update
    chroot root apt-get install -y --download-only --no-install-recommends "${@:3}"
    chroot root find /var/cache/apt/archives -name "*.deb" -exec dpkg -x {} /mnt ";"' sh "$1" "$CACHE/trixie" "${@:2}"
  rmdir "$1/work"
}

# Part lint: shellcheck and ruff, on the PATH of `exec`.
up_lint() {
  cached lint conda_packages shellcheck=0.11 ruff
  ln -sf "$CACHE"/lint/bin/{shellcheck,ruff} "$STATE/bin/"
}

# Part peers: GNU parallel, on the PATH of `exec`.
up_peers() {
  cached peers conda_packages parallel
  script parallel "$CACHE/peers/bin/perl $CACHE/peers/bin/parallel"
}

download_wheels() {
  quietly "downloading ${*:2} from PyPI" "$CACHE/python/bin/python" -m pip download --only-binary :all: --dest "$1" "${@:2}"
}

# Part wheels: what examples/training installs, in $STATE/wheels, since no package index can be reached.
up_wheels() {
  up_python
  cached wheels download_wheels tqdm
  ln -sfT "$CACHE/wheels" "$STATE/wheels"
}
