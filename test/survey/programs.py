"""The programs of the survey, as their makers or the distribution package them, and the load that each gets."""

import shlex
from dataclasses import dataclass

from support.paths import ROOT

MUSL = ROOT / "build/tools/musl/bin"
SOURCE = ROOT / "src/report/output/json_output.c"
INCLUDES = f"-I{ROOT}/src -I{ROOT}/include -D_GNU_SOURCE"


@dataclass(frozen=True)
class Program:
    """Shell commands, run in a folder with the files of INPUTS. PORT stands for a free port on the loopback."""

    command: str
    client: str = ""  # for a server; it is started again and again, and is not profiled
    has_fibers: bool = False


def again(command: str) -> Program:
    return Program(f"while :; do {command} || exit; done")


def script(interpreter: str, text: str, has_fibers: bool = False) -> Program:
    return Program(f"{interpreter} {shlex.quote(text)}", has_fibers=has_fibers)


INPUTS = f"""
cat $(find {ROOT}/src -name '*.[ch]' | sort) >text
for i in $(seq 60); do cat text; done >long
{{ printf 'P6 2000 2000 255 '; head -c 12000000 long; }} >picture.ppm
cjpeg -quality 95 picture.ppm >picture.jpg
mkdir scripts && for i in $(seq 20); do cp -r {ROOT}/test/e2e scripts/$i; done
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem
cat cert.pem key.pem >both.pem
head -c 300000 text >page
"""

NGINX = """daemon off; master_process off; pid nginx.pid; events {}
http { access_log off; gzip on; gzip_types *; gzip_min_length 1;
client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
server { listen 127.0.0.1:PORT ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; root .;
location ~ ^/(p+)a(ge|ir)$ {} } }"""
HAPROXY = """defaults
 mode http
 timeout client 5s
frontend shop
 bind 127.0.0.1:PORT ssl crt both.pem
 http-request return status 200 content-type text/plain lf-string "%[path,sha2,hex]" if { path_reg ^/p.*e$ }
"""
NATS_CLIENT = r"""import socket
client = socket.create_connection(("127.0.0.1", PORT))
client.sendall(b'CONNECT {"verbose":false}\r\nSUB orders.* 1\r\n')
while True:
    client.sendall(b"PUB orders.new 5\r\nhello\r\n" * 2000)
    client.recv(1 << 20)"""
MEMCACHED_CLIENT = r"""import socket
client = socket.create_connection(("127.0.0.1", PORT))
while True:
    client.sendall(b"".join(b"set k%d 0 0 5 noreply\r\nhello\r\n" % i for i in range(2000)) * 9 + b"get k1\r\n")
    client.recv(99)"""
QUERY = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000000) "
WRK = "wrk -t1 -c4 -d9 https://127.0.0.1:PORT/page"
RAW_VIDEO = "--input-res 640x360 --demuxer raw"

# No program is given /dev/null as its output file: some remove that first, and they run as root.
PROGRAMS = {
    # Databases, proxies and brokers
    "redis": Program(
        "redis-server --bind 127.0.0.1 --port PORT --save ''",
        "redis-cli -p PORT ping && redis-benchmark -p PORT -P 32 -n 60000",
    ),
    "memcached": Program(
        "memcached -u nobody -l 127.0.0.1 -p PORT -U 0", f"python3 -c {shlex.quote(MEMCACHED_CLIENT)}"
    ),
    "sqlite": script("sqlite3 :memory:", f"{QUERY} select count(distinct printf('%x', i * i % 9973)) from n;" * 9),
    "postgres": Program(
        "data=$(mktemp -d -p /tmp) && trap 'rm -r $data' EXIT && trap exit TERM && chown nobody $data && "
        "as='setpriv --reuid nobody env -C /' && bin=$(echo /usr/lib/postgresql/*/bin | awk '{ print $NF }') && "
        "$as $bin/initdb --no-sync --no-locale $data && $as $bin/postgres --single -D $data postgres "
        f'<<<"{QUERY} select count(distinct md5(i::text)) from n"'
    ),
    "nginx": Program(f"echo {shlex.quote(NGINX)} >nginx.conf; exec nginx -p . -e stderr -c nginx.conf", WRK),
    "haproxy": Program(f"echo {shlex.quote(HAPROXY)} >haproxy.cfg; exec haproxy -f haproxy.cfg", WRK),
    "mosquitto": Program("mosquitto -p PORT", "yes order | mosquitto_pub -h 127.0.0.1 -p PORT -t shop/orders -l"),
    "nats": Program("nats-server -a 127.0.0.1 -p PORT", f"python3 -c {shlex.quote(NATS_CLIENT)}"),
    # Compilers
    "gcc": again(f"gcc -O2 -S -o output {INCLUDES} {SOURCE}"),
    "clang": again(f"clang -O2 -S -o output {INCLUDES} {SOURCE}"),
    "tcc": again(f"tcc -c -o output {INCLUDES} {ROOT}/src/base/text.c"),
    "rustc": again(f"rustc --edition 2021 -O --emit asm -o rust.s {ROOT}/test/workloads/rust_locks.rs"),
    "gofmt": again("gofmt -l $(go env GOROOT)/src/net/ $(go env GOROOT)/src/crypto/tls"),
    "javac": again(f"javac -encoding UTF-8 -d classes {ROOT}/test/workloads/java/Shop.java"),
    # Codecs
    "x264": Program(f"x264 --quiet --muxer raw --threads 2 {RAW_VIDEO} -o output long"),
    "vp9": Program("vpxenc -q --codec=vp9 --good --cpu-used=4 -w 640 -h 360 -o output long"),
    "vp8": Program("vpxenc -q --codec=vp8 -w 640 -h 360 -o output long"),
    "cjpeg": again("cjpeg -outfile output picture.ppm"),
    "djpeg": again("djpeg -outfile output picture.jpg"),
    "webp": again("cwebp -quiet picture.jpg -o output"),
    "flac": again(
        "flac -s8c --force-raw-format --endian=little --sign=signed --channels=2 --bps=16 --sample-rate=44100 long"
        " >/dev/null"
    ),
    "lame": Program("lame --quiet -r long output"),
    "opus": Program("opusenc --quiet --raw long output"),
    # Compression
    **{
        name: again(f"{name} {options} <long >/dev/null")
        for name, options in {
            "gzip": "",
            "pigz": "",
            "bzip2": "",
            "xz": "-T2",
            "zstd": "-12",
            "lz4": "-9",
            "brotli": "",
        }.items()
    },
    # Cryptography
    "openssl-gcm": Program("openssl speed -seconds 9 -bytes 16384 -evp aes-256-gcm"),
    "openssl-rsa": Program("openssl speed -seconds 9 rsa3072"),
    "openssl-ecdsa": Program("openssl speed -seconds 9 ecdsap256"),
    "gnutls": Program("gnutls-cli --benchmark-ciphers"),
    "nettle": Program("nettle-hash -a sha3_256 /dev/zero"),
    "gcrypt": Program("gpg --homedir . --no-options --print-mds /dev/zero"),
    # Numeric libraries
    "openblas": script(
        "/usr/bin/python3 -c", "import numpy\na = numpy.random.rand(500, 500)\nwhile 1: numpy.linalg.inv(a @ a)"
    ),
    "gmp": Program("echo '2^1277-1' | ecm 1e7"),
    "bc": Program("echo 'scale=9000; a(1)' | bc -l"),
    # Interpreters and JIT compilers
    "perl": script(
        "perl -e", 'while (1) { my %h = map { ("k$_", $_) } 1..999; @a = sort { $h{$a} <=> $h{$b} } keys %h }'
    ),
    "lua": script("lua5.4 -e", "while 1 do t = {} for i = 1, 999 do t[i] = ('%x'):format(i) end table.sort(t) end"),
    "luajit": script(
        "luajit -e",
        "while 1 do t = {} for i = 1, 9999 do t[i % 99] = math.sin(i) .. '' for k = 1, 99 do x = k * i end end end",
    ),
    "pypy": script(
        "pypy3 -c", "def f(n): return n if n < 2 else f(n - 1) + f(n - 2)\nwhile 1: sorted(range(22), key=f)"
    ),
    "node": script(
        "node -e", "for (;;) JSON.stringify([...Array(999).keys()].map(i => `${i}`.replace(/1+/, 'x')).sort())"
    ),
    "ruby": script(
        "ruby -e",
        "loop { Enumerator.new { |y| 999.times { y << _1.to_s } }.then { |e| 999.times { e.next } } }",
        has_fibers=True,
    ),
    "php": script("php -r", 'for (;;) preg_match_all("/(\\\\w+)_(\\\\w+)\\\\(/", file_get_contents("page"));'),
    "pcre2": again(r"grep -cP '(\w+)_(?:\w|\s)+\((?=.*\1)' long"),
    "gawk": again("gawk '{ for (i = 1; i <= NF; i++) n[$i]++ }' long"),
    "jq": again("jq -R 'split(\" \") | sort | length' long >/dev/null"),
    # On musl
    "ruff-musl": again(f"{MUSL}/ruff check --isolated --no-cache --select ALL --exit-zero scripts >/dev/null"),
    "ty-musl": again(f"{MUSL}/ty check --exit-zero scripts >/dev/null"),
    "uv-musl": again(f"{MUSL}/uv generate-shell-completion zsh >/dev/null"),
}
