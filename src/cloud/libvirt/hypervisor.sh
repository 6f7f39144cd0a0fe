# shellcheck shell=sh disable=SC2154,SC2015
# What runs on the hypervisor. The caller sets uri, pool, prefix and patience, and calls launch, list or terminate.
# Lines that begin with @ are for the caller; the rest are libvirt's complaints.

exec 2>&1 </dev/null
printf '\n@begin\n'
# Once begun, a call goes on to its end, with or without the connection.
trap '' HUP PIPE
umask 077
set -f
export LC_ALL=C
state=$HOME/.local/state/sweepgrid/libvirt

v() { virsh -q -c "$uri" "$@"; }
# Nothing has been started.
refuse() { echo "@refused $1"; exit; }
fail() { echo "@failed $1"; exit; }

# It keeps a launch whose connection was cut from being seen half done, or being overtaken.
lock() {
  mkdir -p "$state" && touch "$state/lock" || refuse state
  exec 9<"$state/lock"
  flock "$1" -w "$patience" 9 || refuse lock
}

# Sets domains to lines of NAME STATE.
find_domains() {
  table=$(v list --all) || return
  domains=$(printf '%s\n' "$table" | awk -v prefix="$prefix" 'index($2, prefix) == 1 { $1 = ""; print substr($0, 2) }')
}

# Sets volumes to lines of NAME POOL. It looks in all pools, since the one in the spec may have been another before.
# Any other pool may be broken, and what it hides is found once it has been mended.
find_volumes() {
  pools=$(v pool-list --name) || return
  volumes=$(printf '%s\n' "$pools" | while read -r each; do
    [ -n "$each" ] || continue
    if [ "$each" = "$pool" ]; then
      table=$(v vol-list --pool "$each") || exit
    else
      table=$(v vol-list --pool "$each" 2>/dev/null) || continue
    fi
    printf '%s\n' "$table" | each=$each awk -v prefix="$prefix" 'index($1, prefix) == 1 { print $1, ENVIRON["each"] }'
  done)
}

# An inactive pool hides its volumes.
pool_is_visible() {
  pools=$(v pool-list --inactive --name) || return
  printf '%s\n' "$pools" | sed 's/ *$//' | grep -qxF -e "$pool" || return 0
  v vol-list --pool "$pool"
}

has() { printf '%s\n' "$1" | cut -d' ' -f1 | grep -qxF -e "$2"; }

remove_volumes() {
  printf '%s\n' "$volumes" | while read -r volume holder; do
    case $volume in "$1.qcow2" | "$1.seed") v vol-delete --pool "$holder" --vol "$volume" ;; esac
  done
}

undo() {
  find_volumes && remove_volumes "$name"
  refuse "$1"
}

xml_path() {
  path=$(v vol-path --pool "$pool" --vol "$1") || return
  printf '%s\n' "$path" | sed 's/&/\&amp;/g; s/</\&lt;/g; s/"/\&quot;/g'
}

# launch NAME BASE_IMAGE BYTES: the caller also defines seed_xml, seed_base64 and domain_xml.
launch() {
  name=$1
  lock -x
  find_domains || refuse connect
  if has "$domains" "$name"; then echo @done; return; fi
  [ ! -e "$state/$name" ] || refuse ended

  # An image that was copied into the pool's directory is unknown until a refresh.
  v vol-key --pool "$pool" --vol "$2" >/dev/null 2>&1 || v pool-refresh --pool "$pool" || refuse pool
  base=$(v vol-dumpxml --pool "$pool" --vol "$2") || refuse image
  format=$(printf '%s\n' "$base" | sed -n "s/.*<format type='\([a-z0-9]*\)'.*/\1/p" | head -n 1)
  least=$(printf '%s\n' "$base" | sed -n 's/.*<capacity[^>]*>\([0-9]*\)<.*/\1/p' | head -n 1)
  [ "${3:-$least}" -ge "$least" ] || { echo "$2 has a disk of $least bytes"; refuse size; }

  find_volumes || refuse pool
  remove_volumes "$name"
  v vol-create-as --pool "$pool" --name "$name.qcow2" --capacity "${3:-$least}" --allocation 0 --format qcow2 \
    --backing-vol "$2" --backing-vol-format "${format:-raw}" || undo volume
  seed_xml | v vol-create --pool "$pool" --file /dev/stdin || undo volume
  seed_base64 | base64 -d | v vol-upload --pool "$pool" --vol "$name.seed" --file /dev/stdin || undo volume
  # shellcheck disable=SC2034
  disk=$(xml_path "$name.qcow2") && seed=$(xml_path "$name.seed") || undo volume

  # A worker boots once. This outlasts its domain, to stop a launch that comes late.
  touch "$state/$name" || undo state
  if ! domain_xml | v create --file /dev/stdin; then
    find_domains && ! has "$domains" "$name" || fail domain
    rm -f "$state/$name"
    undo domain
  fi
  echo @done
}

address() { v domifaddr --domain "$1" --source "$2" 2>/dev/null | awk '$3 == "ipv4" { last = $4 } END { print last }'; }

list() {
  lock -s
  find_domains || fail connect
  find_volumes && pool_is_visible || fail pool
  printf '%s\n' "$domains" | while read -r name power; do
    [ -n "$name" ] || continue
    found=$(address "$name" lease)
    [ -n "$found" ] || found=$(address "$name" arp)
    echo "@domain $name ${found:--} $power"
  done
  printf '%s\n' "$volumes" | sed -n 's/^\([^ ][^ ]*\) .*/@volume \1/p'
  echo @done
}

# terminate NAME...: it is judged by what is left, since a domain may go by itself at any moment.
terminate() {
  lock -x
  find "$state" -name 'sweepgrid-*' -mtime +0 -exec rm -f {} +
  find_domains || fail connect
  for name; do
    touch "$state/$name"
    if has "$domains" "$name"; then v destroy --domain "$name"; fi
  done
  find_domains || fail connect
  find_volumes || fail pool
  for name; do
    # Someone may have made it persistent.
    if has "$domains" "$name"; then v undefine --domain "$name" --managed-save && find_domains; fi
    has "$domains" "$name" || remove_volumes "$name"
  done
  find_volumes && pool_is_visible || fail pool
  for name; do
    if has "$domains" "$name" || has "$volumes" "$name.qcow2" || has "$volumes" "$name.seed"; then fail remove; fi
  done
  echo @done
}
