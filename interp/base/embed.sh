#!/bin/sh
# Prints the C table of embedded.h for the files given as arguments. The assembler reads them.
set -eu
echo '#include "base/embedded.h"'
number=0
for file; do
  number=$((number + 1))
  printf '__asm__(".pushsection .rodata; embedded_%d: .incbin \\"%s\\"; .byte 0; .popsection");\n' "$number" "$file"
  echo "extern const char embedded_${number}[];"
done
echo 'const EmbeddedFile EMBEDDED_FILES[] = {'
number=0
for file; do
  echo "{\"$file\", {embedded_$((number += 1)), $(wc -c <"$file")}},"
done
echo '{0}};'
echo "_Static_assert($# <= MAX_EMBEDDED_FILES, \"too many files\");"
