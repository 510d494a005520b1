# shellcheck shell=bash
# What the scripts share: installing, building and becoming root. Sourcing it moves to the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

TOOLS_DIR=$PWD/build/tools
VENV_DIR=$TOOLS_DIR/venv
PATH=$PATH:/usr/sbin:/sbin:$TOOLS_DIR/bin

say() {
    printf '==> %s\n' "$*" >&2
}

fail() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

# Runs a command, and says how long it took.
stage() {
    local title=$1 start=$SECONDS
    shift
    say "$title"
    "$@"
    say "$title took $((SECONDS - start)) s"
}

can_become_root() {
    ((EUID == 0)) || { command -v sudo >/dev/null && sudo true; }
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo env PATH="$PATH" "$@"
    fi
}

is_installed() {
    local entry=$1 package
    if [[ $entry == *:* ]]; then
        command -v "${entry#*:}" >/dev/null
        return
    fi
    for package in ${entry//|/ }; do
        [[ $(dpkg-query --show --showformat=' ${db:Status-Status}' "$package" 2>/dev/null) == *" installed"* ]] && return
    done
    return 1
}

candidate_version() {
    LC_ALL=C apt-cache policy "$1" | awk '$1 == "Candidate:" && $2 != "(none)" && !seen++ { print $2 }'
}

# Prints the first of an entry's alternatives that this release has.
available_package() {
    local names=${1%%:*} package
    for package in ${names//|/ }; do
        if [[ -n $(candidate_version "$package") ]]; then
            echo "$package"
            return
        fi
    done
}

has_new_enough_libbpf() {
    pkg-config --atleast-version="$LIBBPF_VERSION" libbpf 2>/dev/null
}

# Stops before anything is installed on a release that could not build Quartet anyway.
require_libbpf() {
    has_new_enough_libbpf && return
    local version
    version=$(candidate_version libbpf-dev)
    version=${version#*:}
    dpkg --compare-versions "${version:-0}" ge "$LIBBPF_VERSION" ||
        fail "Quartet needs libbpf $LIBBPF_VERSION or later, and this release has ${version:-none}." \
            "Use Debian 12, Ubuntu 24.04 or later, or install a newer libbpf where pkg-config finds it."
}

# Installs the entries of packages.sh that are missing. Needs root only if there are any.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        say "There is no apt-get here; assuming that the equivalents of scripts/packages.sh are installed"
        return
    fi
    local entry package missing=() packages=()
    for entry in "$@"; do
        if [[ $entry == libbpf-dev ]]; then
            has_new_enough_libbpf || missing+=("$entry")
        else
            is_installed "$entry" || missing+=("$entry")
        fi
    done
    ((${#missing[@]})) || return 0

    say "Installing ${missing[*]%%:*}"
    can_become_root || fail "cannot install packages without root or sudo; install those above and run this again"
    as_root apt-get update -qq
    require_libbpf
    for entry in "${missing[@]}"; do
        package=$(available_package "$entry")
        if [[ -n $package ]]; then
            packages+=("$package")
        elif [[ " ${BUILD_PACKAGES[*]} " == *" $entry "* ]]; then
            fail "this release has no package ${entry%%:*}; on Ubuntu, enable the universe component"
        else
            say "This release has no package ${entry%%:*}; going on without it"
        fi
    done
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
        -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "${packages[@]}" >/dev/null
}

# The redis-server package holds only a system service and a link to the program that redis-tools has.
# Making the same pair here leaves no service behind.
provide_redis_server() {
    if ! command -v redis-server >/dev/null && command -v redis-check-rdb >/dev/null; then
        mkdir -p "$TOOLS_DIR/bin"
        cp "$(command -v redis-check-rdb)" "$TOOLS_DIR/bin"
        ln -sf redis-check-rdb "$TOOLS_DIR/bin/redis-server"
    fi
}

# Debian 12 has it only in the server's package, which would start a service. So it is unpacked, not installed.
provide_promtool() {
    command -v promtool >/dev/null && return
    command -v apt-get >/dev/null || return 0
    local package folder=$TOOLS_DIR/promtool
    package=$(available_package 'promtool|prometheus')
    rm -rf "$folder"
    mkdir -p "$folder" "$TOOLS_DIR/bin"
    if [[ -n $package ]] && (cd "$folder" && apt-get download -qq -o "APT::Sandbox::User=$(id -un)" "$package"); then
        dpkg-deb --fsys-tarfile "$folder"/*.deb | tar --extract --directory "$folder" ./usr/bin/promtool
        mv "$folder/usr/bin/promtool" "$TOOLS_DIR/bin"
    else
        say "Cannot download promtool; going on without it"
    fi
    rm -rf "$folder"
}

# Installing its package would start a service, so only the program is taken from it.
provide_server() {
    if command -v "$1" >/dev/null || ! command -v apt-get >/dev/null; then
        return
    fi
    local folder=$TOOLS_DIR/$1 depended_on
    mapfile -t depended_on < <(apt-cache depends "$1" | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }')
    install_packages "${depended_on[@]}"
    mkdir -p "$folder" "$TOOLS_DIR/bin"
    (cd "$folder" && apt-get download -qq "$1" && dpkg-deb --extract "$1"_*.deb . && rm "$1"_*.deb)
    ln -sf "$folder"/usr/*bin/"$1" "$TOOLS_DIR/bin/$1"
}

provide_nginx() {
    provide_server nginx
}

# Its package would otherwise create a database and leave a service running.
install_postgresql() {
    compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null && return
    command -v apt-get >/dev/null || return 0
    local setting=/etc/postgresql-common/createcluster.d/quartet-tests.conf
    install_packages postgresql-common
    as_root mkdir -p "${setting%/*}"
    echo 'create_main_cluster = false' | as_root tee "$setting" >/dev/null
    install_packages postgresql
    as_root rm "$setting"
}

# The distributions' pytest and ruff are old or absent, so pinned ones go in a virtual environment.
install_python_tools() {
    cmp -s test/requirements.txt "$VENV_DIR/requirements.txt" && return
    say "Installing the Python tools in $VENV_DIR"
    local python=/usr/bin/python3
    [[ -x $python ]] || python=python3
    "$python" -m venv --clear "$VENV_DIR"
    "$VENV_DIR/bin/pip" install --quiet --disable-pip-version-check --requirement test/requirements.txt
    cp test/requirements.txt "$VENV_DIR/requirements.txt"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
    cmake -S . -B "$1" -G Ninja --log-level=WARNING "${@:2}" >/dev/null
}

# build_targets FOLDER TARGET...
build_targets() {
    cmake --build "$1" --parallel "$(nproc)" --target "${@:2}" | sed -E '/^\[[0-9]+\/[0-9]+\] |^ninja: no work/d'
}

# The release build, with the workloads and a compilation database that covers the tests.
build_for_tests() {
    configure build -DCMAKE_BUILD_TYPE=RelWithDebInfo -DQUARTET_TESTS=ON
    build_targets build all workloads
}
