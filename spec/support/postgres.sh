#!/bin/sh
# usage: postgres.sh FOLDER start PORT [SETTINGS] | postgres.sh FOLDER crash
# A private cluster on loopback, in a folder that exists, for the user "skald" with no password.
set -eu

folder=$1
PATH=$(find /usr/lib/postgresql -maxdepth 2 -name bin | sort -V | tail -1):$PATH
as_user='env'
if [ "$(id -u)" = 0 ]; then # it refuses to run as root
  chown nobody "$folder"
  as_user='setpriv --reuid=nobody --regid=nogroup --clear-groups'
fi
cd "$folder"

case $2 in
start)
  [ -d data ] || $as_user initdb --no-sync --no-locale -D data -U skald -A trust >/dev/null
  $as_user pg_ctl -s -D data -l log -o "-h 127.0.0.1 -p $3 -k '' ${4:-}" start >/dev/null
  ;;
crash) [ ! -f data/postmaster.pid ] || $as_user pg_ctl -s -D data -m immediate stop ;;
esac
