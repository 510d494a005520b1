# shellcheck shell=bash
# Unpacks packages of another Debian release or architecture into a folder. It uses this machine's Debian mirror, with
# package lists of its own, and installs nothing. Source it after common.sh.

FOREIGN_DIR=$TOOLS_DIR/foreign
CLEAN_ROOT=$TOOLS_DIR/clean-root

debian_mirror() {
    # shellcheck disable=SC2016
    local mirror=${QUARTET_DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
    [[ -n $mirror ]] || fail "apt knows no Debian mirror; run apt-get update, or set QUARTET_DEBIAN_MIRROR"
    echo "$mirror"
}

# foreign_apt RELEASE ARCHITECTURE PROGRAM ARG...
foreign_apt() {
    local state=$FOREIGN_DIR/apt-$1-$2 mirror
    local options=(-o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
        -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o Acquire::Languages=none
        -o Dir::Cache::pkgcache=pkgcache.bin -o "APT::Sandbox::User=$(id -un)")
    if [[ ! -e $state/.complete ]]; then
        mirror=$(debian_mirror) || return
        mkdir -p "$state/lists/partial" "$state/archives/partial"
        : >"$state/status"
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$state/sources.list"
        apt-get "${options[@]}" update -qq --error-on=any >&2 || return
        touch "$state/.complete"
    fi
    "$3" "${options[@]}" "${@:4}"
}

# unpack_foreign RELEASE ARCHITECTURE FOLDER PACKAGE...: the packages and what they depend on.
unpack_foreign() {
    local folder=$3 archives=$FOREIGN_DIR/apt-$1-$2/archives list file
    [[ $(cat "$folder/.packages" 2>/dev/null) == "${*:4}" ]] && return
    # Asked with an empty cache, apt names every file.
    list=$(foreign_apt "$1" "$2" apt-get install -qq --no-install-recommends --print-uris \
        -o "Dir::Cache::archives=$FOREIGN_DIR/apt-$1-$2/lists" "${@:4}" | cut -d' ' -f2)
    foreign_apt "$1" "$2" apt-get install -qq --no-install-recommends --download-only "${@:4}" >/dev/null
    rm -rf "$folder"
    mkdir -p "$folder"
    for file in $list; do
        dpkg-deb --extract "$archives/$file" "$folder"
    done
    # An absolute link would lead to this machine's own files.
    find "$folder" -type l -lname '/*' -print0 | while IFS= read -r -d '' file; do
        ln -sfnr "$folder$(readlink "$file")" "$file"
    done
    echo "${*:4}" >"$folder/.packages"
}

# provide_kernel RELEASE ARCHITECTURE SERIES: prints the path of the newest image of a series such as 6.1.
provide_kernel() {
    local folder=$FOREIGN_DIR/linux-$3-$2 package
    if [[ ! -e $folder/vmlinuz ]]; then
        package=$(foreign_apt "$1" "$2" apt-cache pkgnames "linux-image-$3." | grep -E -- "-cloud-$2\$" |
            sort --version-sort | tail -n 1) || return
        say "Unpacking $package"
        mkdir -p "$folder"
        (cd "$folder" && foreign_apt "$1" "$2" apt-get download -qq "$package") >&2 || return
        dpkg-deb --fsys-tarfile "$folder/$package"_*.deb |
            tar --extract --to-stdout --wildcards './boot/vmlinuz-*' >"$folder/partial" || return
        mv "$folder/partial" "$folder/vmlinuz"
        rm "$folder"/*.deb
    fi
    echo "$folder/vmlinuz"
}

# provide_unstable_jdk VERSION: prints the path of the `java` of Debian's unstable release, which brings its own C library.
provide_unstable_jdk() {
    local root=$FOREIGN_DIR/openjdk-$1-amd64 program
    local home=$root/usr/lib/jvm/java-$1-openjdk-amd64 libraries=$root/usr/lib/x86_64-linux-gnu
    unpack_foreign sid amd64 "$root" "openjdk-$1-jdk-headless" >&2 || return
    for program in bin/java bin/javac bin/jcmd bin/jfr lib/jspawnhelper; do
        [[ $(patchelf --print-interpreter "$home/$program") != "$libraries"/* ]] || continue
        patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" "$home/$program" &&
            patchelf --force-rpath --set-rpath "$home/lib:$libraries" "$home/$program" || return
    done
    echo "$home/bin/java"
}

own_release() {
    sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# A minimal installation of this machine's release, in CLEAN_ROOT. It needs root and debootstrap.
provide_clean_root() {
    [[ -e $CLEAN_ROOT.complete ]] && return
    as_root rm -rf --one-file-system "$CLEAN_ROOT"
    as_root unshare --mount debootstrap --variant=minbase "$(own_release)" "$CLEAN_ROOT" "$(debian_mirror)" >/dev/null
    touch "$CLEAN_ROOT.complete"
}
