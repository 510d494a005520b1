# shellcheck shell=bash
# Programs from conda-forge, kept in build/tools/runtimes. It needs micromamba. Source it after common.sh.

# provide PACKAGE VERSION [OTHER_PACKAGE...]: prints the folder that they are installed in.
provide() {
    local prefix=$TOOLS_DIR/runtimes/$1-$2
    if [[ ! -e $prefix/.complete ]]; then
        say "Installing $1 $2"
        micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1=$2" \
            "${@:3}" >&2 || return
        touch "$prefix/.complete"
    fi
    echo "$prefix"
}
