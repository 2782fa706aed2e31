#!/bin/sh
# Prints the C table of stdlib.h for the Lua files given as arguments, all under stdlib/.
set -eu
echo '#include "script/stdlib.h"'
number=0
for file; do
  echo "static const unsigned char SOURCE_$((number += 1))[] = {"
  od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
  echo '};'
done
echo 'const EmbeddedModule EMBEDDED_MODULES[] = {'
number=0
for file; do
  name=$(echo "$file" | sed 's|^stdlib/||; s|\.lua$||; s|/init$||; s|/|.|g')
  echo "{\"$name\", SOURCE_$((number += 1)), sizeof SOURCE_$number},"
done
echo '{0}};'
echo "_Static_assert($# <= MAX_EMBEDDED_MODULES, \"too many modules\");"
