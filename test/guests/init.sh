#!/bin/sh
# The first process of a guest. It changes machine-wide state, so it runs nowhere else. The kernel's command line sets
# $scenarios; each leaves a folder in /results, and those go out over the console.
[ $$ = 1 ] || exit 1
/bin/busybox --install -s /bin
export PATH=/bin:/quartet
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup

# Through $runner, if that is set.
record() {
    ${runner:-} quartet record --output batches --log-level debug "$@" </dev/null >figures 2>log
    echo $? >status
}

as_nobody() {
    su nobody -c "PATH=$PATH; $*"
}

urgently() {
    "$@" &
    renice -n -15 -p $!
    wait $!
}

wait_for_batches() {
    wanted=$(($(find . -name batch.json | wc -l) + $1))
    until [ -e status ] || [ "$(find . -name batch.json | wc -l)" -ge $wanted ]; do
        sleep 0.2
    done
}

scenario_profiles() {
    record --period 1s -F 499 -- four_ways 60
}

scenario_profiles_by_perf() {
    record --engine perf --period 1s -F 499 -- four_ways 60
}

# First as Debian sets it, then as the refusal advises, with Yama as on Ubuntu.
scenario_profiles_as_user() {
    mkdir -p /etc
    echo 'nobody:x:65534:65534::/:/bin/sh' >/etc/passwd
    chmod 777 .
    as_nobody quartet record -- true 2>refusal
    sh -c "$(grep -o 'sysctl kernel[^ ]*' refusal)" >/dev/null
    echo 1 >/proc/sys/kernel/yama/ptrace_scope
    runner=as_nobody
    record --period 1s -F 499 -- four_ways 60
}

# The words make Quartet load each runtime's BPF programs, which it otherwise would only for such a process.
scenario_runtimes() {
    record -- true python java ruby php node dotnet erlang go/bin/go ddtrace-run
}

scenario_wakers() {
    ip link set lo up
    record --period 1m -- relay tcp 10
}

# Sends a line to the FIFO `go` once the hooks rest. Verifying the programs for that takes this guest many seconds.
go_at_the_first_rest() {
    deadline=$(($(date +%s) + 600))
    until [ -e status ] || [ "$(date +%s)" -gt $deadline ] ||
        grep -qs '"scheduler_hooks": 0\.[0-5]' batches/*/batch.json; do
        sleep 0.5
    done
    printf '\n\n' >go
}

record_in_rests() {
    mkfifo go
    exec 3<>go
    go_at_the_first_rest &
    record --period 2s -F 19 --max-overhead 3% -- sh -c "exec hurried $* <go"
}

scenario_rests() {
    record_in_rests 6000
}

# The long wait has to span several polls.
scenario_polls() {
    record_in_rests 14000 8
}

scenario_python() {
    record --period 1m -F 199 -- /usr/bin/python3 -I -S /quartet/shop.py chain contend
}

# Starts it in its own root, with descriptor 3 as its input, and sets $jvm. With one CPU it would not choose
# a server's collector, and the serial one's compiled loops have no safepoints, and so no lines.
start_java() {
    [ -e /java/proc/self ] || { mount -t proc proc /java/proc && mount --bind /dev /java/dev; }
    mkfifo go
    exec 3<>go
    chroot /java /jdk/bin/java -XX:+UseG1GC -Xmx128m -cp / "$@" <go >output 2>&1 &
    jvm=$!
}

wait_for_java() {
    until grep -q "$1" output || ! kill -0 "$jvm"; do
        sleep 0.5
    done
}

# record_shop ENGINE FREQUENCY JVM_OPTION ACT...
record_shop() {
    start_java "$3" shop.Shop
    wait_for_java ready
    record --engine "$1" --period 2s -F "$2" -p "$jvm" &
    wait_for_batches 1
    shift 3
    printf '%s\n' "$@" allocate >&3
    wait_for_java 'finished allocate'
    killall quartet
    wait $!
    kill "$jvm"
}

scenario_java() {
    record_shop bpf 199 -Xmixed chain chain chain chain dispatch dispatch dispatch dispatch contend deoptimize
}

scenario_java_interpreted() {
    record_shop bpf 199 -Xint chain chain chain chain dispatch dispatch dispatch dispatch
}

scenario_java_by_perf() {
    record_shop perf 49 -XX:TieredStopAtLevel=1 chain chain chain chain dispatch dispatch dispatch dispatch
}

scenario_java_heap() {
    start_java -Xmn24m Garbage
    wait_for_java ready
    record --period 2s --profiles alloc -p "$jvm" &
    wait_for_batches 1
    echo 'mix 400' >&3
    wait_for_java finished
    killall quartet
    wait $!
    kill "$jvm"
}

# Beside the compilers' threads on one slow CPU, the collector would fall behind and copies of stacks would be dropped.
scenario_javac() {
    runner=urgently
    start_java Recompile -encoding UTF-8 -d /tmp /Shop.java
    wait_for_java ready
    record --period 20s --duration 40s -F 49 --max-memory 512MiB --profiles cpu -p "$jvm"
    kill "$jvm"
}

scenario_virtual_threads() {
    start_java -XX:Tier3InvocationThreshold=50 -Xbatch Parked
    wait_for_java ready
    record --period 1m --duration 10s -F 499 --profiles offcpu -p "$jvm"
    kill "$jvm"
}

# The guest runs 125 million instructions a second. A higher rate, or naming an earlier window, would leave the
# collector behind, and copies of stacks would be dropped.
scenario_stacks() {
    record --period 1m -F 199 --profiles cpu -- awkward_stacks 300
}

scenario_signed_stacks() {
    grep -ow paca /proc/cpuinfo >authentication
    record --period 1m -F 199 --profiles cpu -- awkward_stacks_signed 300
}

# The second CPU is offline from the boot until here, so only the next one comes later.
scenario_machine() {
    echo 2 >/proc/sys/kernel/kptr_restrict
    cat /sys/devices/system/cpu/online >cpus_at_start
    mkfifo go
    exec 3<>go
    record --period 1s -F 199 --profiles cpu,offcpu -- sh -c 'read -r _ <go; exec taskset 2 awkward_stacks 100' &
    wait_for_batches 1
    echo 1 >/sys/devices/system/cpu/cpu1/online
    # That can stop the guest for longer than a window.
    wait_for_batches 2
    date -s "@$(($(date +%s) + 3600))" >/dev/null
    wait_for_batches 2
    echo >&3
    date +%s >clock
    wait
}

# As in a suspend. The whole node is recorded, since events that belong to a thread outlive this.
scenario_return() {
    record --all --period 1s -F 199 --profiles cpu,offcpu &
    wait_for_batches 1
    echo 0 >/sys/devices/system/cpu/cpu1/online
    echo 1 >/sys/devices/system/cpu/cpu1/online
    sleep 2
    taskset 2 four_ways 60 </dev/null >own_figures
    killall quartet
    wait
    mv own_figures figures
}

scenario_leaf() {
    record --engine perf --period 1m --profiles offcpu -- hard_to_follow leaf 10
}

scenario_signed_leaf() {
    record --engine perf --period 1m --profiles offcpu -- hard_to_follow_signed leaf 10
}

scenario_forks() {
    record --engine perf --period 1m --profiles alloc -- env -u LD_PRELOAD hard_to_follow forks 40
}

# With both CPUs online. The threads start after the breakpoint is set, and outlast its next review.
scenario_crowd() {
    script='sleep 1; echo; until grep -q crowded figures; do sleep 0.2; done; sleep 2'
    record --engine perf --period 1m --profiles alloc -- sh -c "($script) | hard_to_follow crowd 1100"
}

# Under a parent's quota of 10%, on cgroup v2.
record_throttled() {
    echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
    parent=/sys/fs/cgroup/$(basename "$PWD")
    mkdir -p "$parent/inner"
    echo +cpu >"$parent/cgroup.subtree_control"
    echo '10000 100000' >"$parent/cpu.max"
    # shellcheck disable=SC2016
    record --period 1s --profiles cpu,offcpu -- sh -c 'echo $$ >"$0" && exec "$@"' "$parent/inner/cgroup.procs" "$@"
    cp "$parent/cpu.stat" .
}

# cpu.stat also counts a period in which the last of an exit is throttled, so this takes many.
scenario_quota() {
    record_throttled bursts 15 40 5
}

scenario_quota_in_rests() {
    hurried 600000 </dev/null >/dev/null &
    export QUARTET_MAX_OVERHEAD=3%
    storm=$!
    mkfifo go
    exec 3<>go
    go_at_the_first_rest &
    record_throttled sh -c 'read -r _ <go; exec bursts 15 40 5'
    kill $storm
}

# With both CPUs online. It is throttled on one, and then moved to the other, which has never held it back. The quota
# is lifted by a thread that keeps its CPU, so that it does not run in between.
scenario_quota_moved() {
    record_throttled taskset 1 sh -c 'echo $$ >pid; until [ -e moved ]; do :; done' &
    until [ -s pid ]; do sleep 0.01; done
    quota=/sys/fs/cgroup/quota_moved
    echo 1 >$quota/cpu.idle
    echo '1000 1000000' >$quota/cpu.max
    sleep 0.8
    : >moved
    taskset 1 sh -c "echo max >$quota/cpu.max; exec taskset -p 2 $(cat pid)"
    wait
}

# With both CPUs online. The napper wakes while the hog has used up the quota, and the mover changes its CPU.
scenario_quota_woken() {
    record_throttled scheduling 2000 hog napper mover
}

free_kib() {
    awk '/^MemFree/ { print $2 }' /proc/meminfo
}

# What the whole machine loses to an idle agent on the whole node. The initial file system is in memory already.
measure_memory() {
    cat /sys/devices/system/cpu/possible >possible
    before=$(free_kib)
    record --engine "$1" --all --period 1s -F 19 &
    wait_for_batches 1
    echo $((before - $(free_kib))) >taken_kib
    for pid in $(pidof quartet quartet-parser | tr ' ' '\n' | sort -u); do
        cat "/proc/$pid/status"
    done >resident
    killall quartet
    wait
}

scenario_memory() {
    measure_memory bpf
}

scenario_memory_by_perf() {
    measure_memory perf
}

scenario_second_cpu() {
    echo 1 >/sys/devices/system/cpu/cpu1/online
    : >log
}

uname -r >/results/release
for scenario in $(echo "${scenarios:?}" | tr , ' '); do
    echo "running $scenario"
    mkdir "/results/$scenario"
    (cd "/results/$scenario" && "scenario_$scenario" && rm -f go)
    tail -n 60 "/results/$scenario/log"
done
dmesg >/results/dmesg
dmesg -n 1
echo "results begin"
tar -c -C /results . | gzip -1 | base64
echo "results end"
poweroff -f
