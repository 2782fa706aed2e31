#!/bin/sh
# usage: install.sh SKALD PREFIX DESTDIR
# Installs the program with its manual, completions, systemd unit and Lua annotations.
set -eu
umask 022

skald=$1 prefix=$2
root=$3$2

# Writes standard input to a path under the prefix.
put() {
  mkdir -p "$(dirname "$root/$1")"
  cat >"$root/$1"
}

install -D -s "$skald" "$root/bin/skald"
"$skald" man | put share/man/man1/skald.1
"$skald" completion bash | put share/bash-completion/completions/skald
"$skald" completion zsh | put share/zsh/site-functions/_skald
"$skald" completion fish | put share/fish/vendor_completions.d/skald.fish
sed "s|@PREFIX@|$prefix|" interp/package/skald.service | put lib/systemd/system/skald.service
put lib/sysusers.d/skald.conf <interp/package/sysusers.conf
for file in README.md CHANGELOG.md LICENSE docs/*; do
  put "share/doc/skald/$file" <"$file"
done
# The sandbox has a saga.lua, which the language server would take for the module.
find stdlib -name '*.lua' -not -path '*/sandbox/*' | while read -r file; do
  put "share/skald/lua/${file#stdlib/}" <"$file"
done
