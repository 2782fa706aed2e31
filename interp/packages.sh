#!/bin/sh
# usage: packages.sh check|install GROUP...
# Names the Debian packages that the groups lack. `install` also installs them.
# On other systems it does nothing, and the compiler says what is missing.
set -eu

packages_of() {
  case $1 in
  build) echo gcc libc6-dev pkgconf liblua5.4-dev libsqlite3-dev libcurl4-openssl-dev libevent-dev \
    libjson-c-dev libedit-dev libssl-dev libunistring-dev libmimalloc-dev uthash-dev ;;
  demo) echo curl jq ;;
  test) echo lua-busted lua-luv sqlite3 openssl bsdutils git ;;
  bench) echo wrk nginx ;;
  lint) echo clang-format clang-tidy lua5.1 lua-check shellcheck ;;
  esac
}

command -v dpkg-query >/dev/null || exit 0
action=$1
shift
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
wanted=$(for group; do packages_of "$group"; done | tr ' ' '\n')
missing=$(echo "$wanted" | grep -vxF "$installed" | xargs)
[ -n "$missing" ] || exit 0

echo "Missing system packages: $missing" >&2
if [ "$action" = check ]; then
  echo "Install them with: sudo apt-get install $missing" >&2
  exit 1
fi
as_root='env'
[ "$(id -u)" = 0 ] || as_root=sudo
$as_root apt-get update -qq
# shellcheck disable=SC2086 # one word for each package
$as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
