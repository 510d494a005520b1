#!/bin/sh
# Compiles one C file a second, and links them after each pass. Arguments: the include folder, then the files.
set -e
include=$1
shift
while :; do
    for file; do
        sleep 1 &
        gcc -O2 -g -fPIC -D_GNU_SOURCE -I "$include" -c "$file" -o "$(basename "$file" .c).o"
        echo "compiled 1"
        wait
    done
    gcc -shared ./*.o -o linked.so
done
