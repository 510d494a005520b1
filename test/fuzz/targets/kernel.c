/* What the kernel writes: files of /proc, and perf's samples. */
#include <stdio.h>
#include <unistd.h>

#include "base/arch/perf_registers.h"
#include "engine/perf/sample_record.h"
#include "fake_process.h"
#include "options/cgroup_target.h"
#include "process/cgroup_text.h"
#include "process/proc_files.h"
#include "process/proc_sockets.h"
#include "process/proc_threads.h"
#include "symbol/kernel_symbols.h"

#define CONTAINER_ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static bool run_proc(const uint8_t *bytes, size_t size)
{
    char *line = fuzz_text(bytes, size), comm[TASK_NAME_BYTES];
    struct mapping_report mapping;
    struct listed_socket socket;
    proc_parse_socket(line, false, &socket);
    proc_parse_socket(line, true, &socket);
    bool found = proc_parse_mapping(line, &mapping);
    if (found) {
        require(mapping.start < mapping.limit && !strchr(mapping.path, '\n'));
        proc_trim_deleted(line + (mapping.path - line));
    }
    free(line);

    fake_process_set(bytes, size);
    struct proc_status status;
    struct thread_status thread;
    found |= proc_read_status(FAKE_PID, &status);
    if (proc_read_thread_status(FAKE_PID, FAKE_PID, &thread))
        require(strlen(thread.name) < TASK_NAME_BYTES);
    if (proc_read_comm(FAKE_PID, comm))
        require(strlen(comm) < TASK_NAME_BYTES);
    return found;
}

FUZZ_TARGET(proc, run_proc,
            .texts = TEXTS("55d0c0a00000-55d0c0a21000 r-xp 00002000 fd:01 1234    /usr/bin/a b (deleted)\n",
                           "7 (a) b) S 1 7 7 0 -1 4194560 1 0 0 0 3 4 0 0 20 0 1 0 5512 1000 10\n"
                           "Uid:\t0\t0\t0\t33\nGroups:\t4 \nNSpid:\t4121\t7\n"));

static bool run_cgroup(const uint8_t *bytes, size_t size)
{
    char *text = fuzz_text(bytes, size);
    const char *rest = text, *end = text + strlen(text);
    for (struct cgroup_line line; cgroup_next_line(&rest, &line);)
        require(rest <= end && line.path + line.path_length <= end &&
                line.controllers + line.controllers_length <= end);
    struct cgroup_facts facts = cgroup_read_facts(text);
    require(!facts.container_id[0] || cgroup_is_container_id(facts.container_id, strlen(facts.container_id)));
    require(strstr(text, facts.container_id) && strstr(text, facts.path) && strlen(facts.unit) < sizeof(facts.unit));
    require(strspn(facts.pod_uid, "0123456789abcdef-") == strlen(facts.pod_uid));

    static const struct cgroup_target plain = {.controllers = "rw,cpu", .path = "/docker"};
    static const struct cgroup_target above_namespace = {.path = "/a/other", .namespace_root = "/a/own"};
    require(!cgroup_target_holds(&plain, text) || strstr(text, ":/docker"));
    require(!cgroup_target_holds(&above_namespace, text) || strstr(text, "/other"));
    free(text);
    return facts.container_id[0] || facts.unit[0];
}

FUZZ_TARGET(cgroup, run_cgroup,
            .texts = TEXTS("0::/system.slice/getty@tty\\x2d1.service\n",
                           "4:cpu,cpuacct:/docker/" CONTAINER_ID "\n1:name=systemd:/a\n0::/\n",
                           "0::/../other/a.service\n",
                           "0::/kubepods-pod01234567_89ab_cdef_0123_456789abcdef.slice/cri-containerd-" CONTAINER_ID
                           ".scope\n"));

static bool run_kallsyms(const uint8_t *bytes, size_t size)
{
    static const uint64_t addresses[] = {0xffffffff81000010, 0xffffffff81000110, 0xffffffffc0000010};
    char path[32];
    int fd = fuzz_file(bytes, size);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    size_t count = 1 + size % ARRAY_LENGTH(addresses);
    struct kernel_symbols all = {0}, some = {0};
    struct error error = {0};
    bool found = fuzz_succeeded(kernel_symbols_load(&all, path, addresses, count, MIB, &error) == 0, &error) &&
                 kernel_symbols_load_only(&some, path, addresses, count, &error) == 0;
    for (size_t i = 0; found && i < count; i++) {
        fuzz_read_text(kernel_symbols_find(&all, addresses[i]));
        fuzz_read_text(kernel_symbols_find(&some, addresses[i]));
    }
    found = found && kernel_symbols_find(&all, addresses[0]);
    kernel_symbols_clear(&all);
    kernel_symbols_clear(&some);
    close(fd);
    return found;
}

FUZZ_TARGET(kallsyms, run_kallsyms,
            .texts = TEXTS("0000000000000000 A fixed_percpu_data\nffffffff81000000 T _stext\nffffffff81000000 T start\n"
                           "ffffffff81000100 t read.cold\nffffffff81000200 T _etext\nffffffff82000000 D jiffies\n"
                           "ffffffffc0000000 t probe\t[module]\nffffffffc0000100 t bpf_prog_1\t[bpf]\n"));

static bool run_perf_sample(const uint8_t *bytes, size_t size)
{
    /* The kernel vouches for a record's own length. */
    struct perf_event_header header = {PERF_RECORD_SAMPLE, 0, sizeof(header) + MIN(size, 60 * KIB) / 8 * 8};
    struct perf_event_header *record = malloc(header.size);
    memcpy(mempcpy(record, &header, sizeof(header)), bytes, header.size - sizeof(header));
    bool found = false;
    for (int with_period = 0; with_period < 2; with_period++) {
        struct perf_sample sample;
        if (!perf_sample_parse(record, with_period, &sample))
            continue;
        require(!sample.kernel_depth ||
                (const char *)(sample.kernel_frames + sample.kernel_depth) <= (const char *)record + header.size);
        uint64_t sp = sample.cursor.registers[ARCH_STACK_REGISTER], word;
        for (uint64_t offset = 0; sample.has_user_part && offset < size; offset += 7)
            found |= stack_copy_read(&sample.stack, sp + offset, &word, sizeof(word));
    }
    free(record);
    return found;
}

static void seed_perf_sample(seed_taker *take)
{
    const uint64_t words[] = {
        [5] = 2, PERF_CONTEXT_KERNEL, 1, PERF_SAMPLE_REGS_ABI_64, [9 + ARCH_PERF_REGISTER_COUNT] = 24, 1, 2, 3, 16};
    take(words, sizeof(words));
}

FUZZ_TARGET(perf_sample, run_perf_sample, seed_perf_sample);
