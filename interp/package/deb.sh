#!/bin/sh
# usage: deb.sh SKALD FOLDER
# Makes a Debian package of the program in the folder. It neither enables nor starts the service.
set -eu
umask 022

skald=$1 folder=$2
version=$("$skald" --version | cut -d ' ' -f 2)
architecture=$(dpkg --print-architecture)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root

sh interp/package/install.sh "$skald" /usr "$root"
mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
mv "$root/usr/share/doc/skald/LICENSE" "$root/usr/share/doc/skald/copyright"
gzip -9n "$root/usr/share/man/man1/skald.1"

# dpkg-shlibdeps wants to be in a source package.
mkdir "$work/debian" "$root/DEBIAN"
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps --warnings=0 -O root/usr/bin/skald)

cat >"$root/DEBIAN/control" <<END
Package: skald
Version: $version
Architecture: $architecture
Maintainer: ${DEBEMAIL:-The Skald project <skald@localhost>}
Installed-Size: $(du -sk "$root/usr" | cut -f 1)
Depends: ${libraries#shlibs:Depends=}
Recommends: ca-certificates, lua-busted
Section: net
Priority: optional
Description: saga engine with flows in Lua
 Runs business flows that span services, in which each step has a compensator
 that takes it back. It records every step, and goes on after a crash.
END

cat >"$root/DEBIAN/postinst" <<'END'
#!/bin/sh
set -e
if command -v systemd-sysusers >/dev/null; then systemd-sysusers skald.conf; fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart skald.service
fi
END

cat >"$root/DEBIAN/prerm" <<'END'
#!/bin/sh
set -e
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then systemctl disable --now skald.service; fi
END

chmod 755 "$root/DEBIAN/postinst" "$root/DEBIAN/prerm"
dpkg-deb --root-owner-group --build "$root" "$folder/skald_${version}_$architecture.deb"
