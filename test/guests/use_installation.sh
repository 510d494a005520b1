# shellcheck shell=bash
# What scripts/test-install runs in its clean root, once Quartet is installed there.
cd /tmp || exit 1

expect() {
    grep -qE "$1" "$2" || {
        echo "expected $1 in:"
        cat "$2"
        exit 1
    }
    echo "ok: $3"
}

# --listen loads its library only now.
# shellcheck disable=SC2016
quartet record -o perl --listen 127.0.0.1:0 -- perl -e 'my @kept; push @kept, "x" x 1000 for 1 .. 1e5; 1 until times > 1'
quartet report --format folded --type cpu perl >cpu.txt
expect 'main;.*perl_run;' cpu.txt "records Perl's CPU time"
quartet report --format folded --type alloc_space --label source=malloc perl >alloc.txt
expect 'perl_run;.*alloc' alloc.txt "finds its allocation sampler"
ldconfig --print-cache >libraries.txt
expect 'libcurl(-gnutls)?\.so\.4' libraries.txt "has the library for uploads"

apt-get install -qq --no-install-recommends gcc libc6-dev pkg-config >/dev/null
# shellcheck disable=SC2046
gcc "$(pkg-config --variable=includedir quartet)/../share/doc/quartet/examples/profile_self.c" -o profile_self \
    $(pkg-config --cflags --libs quartet)
./profile_self own
quartet report --format folded --type cpu own >own.txt
expect 'main;spin' own.txt "the library example builds with pkg-config, and profiles itself"
