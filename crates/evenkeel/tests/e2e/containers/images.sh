#!/usr/bin/env bash
# Makes the tests' images from this machine's own files, so that nothing is pulled. Needs Debian or a relative of it.
# Usage: images.sh KUBERNETES_BINARIES CARGO_TARGET_DIR
set -euo pipefail
script=$(realpath "$0")
binaries=$(realpath "$1")
target=$(realpath "$2")
cd "$(dirname "$script")/../../../../.."

registry=evenkeel.test
PATH=$PATH:/usr/sbin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"; docker image prune --force --filter "label=$registry" >/dev/null' EXIT

digest() { sha256sum | cut -c-16; }
is_current() { [[ $(docker image inspect --format "{{index .Config.Labels \"$registry\"}}" "$registry/$1" 2>/dev/null) == "$2" ]]; }

# An empty root with the usual folders.
new_root() {
  root=$(mktemp -d -p "$scratch")
  mkdir -p "$root"/{etc,tmp,usr/{bin,sbin,lib,lib64,local/bin}}
  ln -s usr/{bin,sbin,lib,lib64} "$root"
  echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
  chmod 755 "$root"
  chmod 1777 "$root/tmp"
}

# Copies programs into the root, with the libraries that they load.
add_programs() {
  cp -L "$@" "$root/usr/bin"
  { ldd "$@" 2>/dev/null || true; } | awk '/^\t/' | { grep -o '/[^ ]*' || true; } | sort -u | xargs -r cp -L --parents -t "$root"
}

add_shell() {
  add_programs "$(command -v busybox)"
  for applet in $(busybox --list); do [[ -e $root/usr/bin/$applet ]] || ln -s busybox "$root/usr/bin/$applet"; done
}

# import NAME STAMP [FLAG...] makes an image of the root, and of the machine's files that stdin lists.
import() {
  tar -c --format=posix -C "$root" . -C / --no-recursion --files-from=- |
    docker import --change "LABEL $registry=$2" "${@:3}" - "$registry/$1" >/dev/null
}

# One image stands in for the official ones, and also holds the balancer and the web server.
stamp=$({ cat "$script"; ls -lL "$binaries" "$(command -v haproxy)" "$(command -v busybox)"; } | digest)
if ! is_current tools "$stamp"; then
  new_root
  add_shell
  add_programs "$binaries"/{etcd,kube-apiserver,kube-controller-manager,kube-scheduler,kubectl} "$(command -v haproxy)"
  # This etcd is too old for streamed lists, and a private network may have no default route to take an address from.
  cat >"$root/usr/local/bin/kube-apiserver" <<'SH'
#!/bin/sh
exec /usr/bin/kube-apiserver --feature-gates=WatchList=false --advertise-address="$(hostname -i)" "$@"
SH
  chmod 755 "$root/usr/local/bin/kube-apiserver"
  import tools "$stamp" --change 'ENV ETCD_UNSAFE_NO_FSYNC=true' </dev/null
  for name in etcd kube-apiserver kube-controller-manager; do docker tag "$registry/tools" "$registry/$name:local"; done
fi

stamp=$(find "$script" Containerfile Cargo.{toml,lock} crates -path 'crates/*/tests' -prune -o -type f -print0 | sort -z | xargs -0 cat | digest)
if ! is_current evenkeel "$stamp"; then
  # Like distroless: the C and GCC libraries, time zones and roots, and no shell.
  new_root
  add_programs "$(rustc --print sysroot)/bin/cargo"
  rm "$root/usr/bin/cargo"
  cp -R --parents /usr/share/zoneinfo /etc/ssl/certs/ca-certificates.crt "$root"
  import base "$stamp" </dev/null

  # The compilers, and the dependencies as Cargo has fetched and built them here. Their paths stay, so that Cargo finds them fresh.
  new_root
  ln -s gcc "$root/usr/bin/cc"
  sysroot=$(rustc --print sysroot) cargo_home=${CARGO_HOME:-$HOME/.cargo}
  {
    apt-cache depends --recurse --installed --important gcc libc6-dev dash | grep '^\w' |
      { xargs dpkg-query --listfiles 2>/dev/null || true; } | sed -E 's,^/(bin|lib|lib64)/,/usr&,' | grep -E '^/usr/(bin|lib|lib64|libexec|include)/' |
      while read -r file; do if [[ -e $file ]]; then echo "$file"; fi; done
    find "$sysroot"/{bin,lib} "$cargo_home/registry"
    find "$target"/debug/{.fingerprint,build} -name '*evenkeel*' -prune -o -print
    find "$target/debug/deps" \( -name 'lib*' -o -name '*.d' \) ! -name '*evenkeel*'
  } | cut -c2- | sort -u | import build "$stamp" \
    --change "ENV PATH=$sysroot/bin:/usr/bin CARGO_HOME=$cargo_home CARGO_TARGET_DIR=$target CARGO_NET_OFFLINE=true CARGO_INCREMENTAL=0"

  docker build --file Containerfile --network none --force-rm --tag "$registry/evenkeel" \
    --build-arg "BUILD_IMAGE=$registry/build" --build-arg "BASE_IMAGE=$registry/base" --build-arg PROFILE=dev .
  docker rmi "$registry/build" "$registry/base" >/dev/null
fi
# For an upgrade to move to.
docker tag "$registry/evenkeel" "$registry/evenkeel:next"
