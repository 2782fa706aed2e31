#!/bin/sh
# usage: packages.sh check|install GROUP...
# Names the Debian packages that the groups lack. `install` also installs them.
#        packages.sh extract PACKAGE PATH FILE
# Takes one program out of a package, and installs nothing.
# On other systems it does nothing, and the compiler says what is missing.
set -eu

packages_of() {
  case $1 in
  build) echo libc6-dev pkgconf lua5.4 liblua5.4-dev libsqlite3-dev libcurl4-openssl-dev libevent-dev \
    libjson-c-dev libedit-dev libssl-dev libunistring-dev libmimalloc-dev uthash-dev ;;
  libpq) echo libpq-dev ;;
  postgres) echo postgresql ;;
  demo) echo curl jq ;;
  test) echo lua-busted lua-luv sqlite3 openssl bsdutils git chromium chromium-driver \
    fonts-dejavu-core groff-base ;;
  fuzz) echo clang-22 libclang-rt-22-dev ;;
  deb) echo dpkg-dev ;;
  bench) echo wrk nginx libnginx-mod-http-echo openssl sqlite3 ;;
  lint) echo clang-format-22 clang-tidy-22 lua5.1 lua-check shellcheck ;;
  esac
}

command -v dpkg-query >/dev/null || exit 0
action=$1
shift
as_root='env'
[ "$(id -u)" = 0 ] || as_root=sudo

if [ "$action" = extract ]; then
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  chmod 777 "$work" # apt downloads as a user of its own
  (cd "$work" && { apt-get download -qq "$1" || { $as_root apt-get update -qq && apt-get download -qq "$1"; }; })
  dpkg-deb --fsys-tarfile "$work"/*.deb | tar -xC "$work" "$2"
  mv "$work/$2" "$3"
  exit
fi

installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
wanted=$(for group; do packages_of "$group"; done | xargs -n 1)
missing=$(echo "$wanted" | grep -vxF "$installed" | xargs)
[ -n "$missing" ] || exit 0

echo "Missing system packages: $missing" >&2
if [ "$action" = check ]; then
  echo "Install them with: sudo apt-get install $missing" >&2
  exit 1
fi
$as_root apt-get update -qq
# shellcheck disable=SC2086 # one word for each package
$as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
