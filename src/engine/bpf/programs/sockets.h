/*
 * What the sockets of a wait say about it
 *
 * No socket call is hooked, so a connection from before the attach is known as well as any. The files are found while
 * the thread is still in its call, either just after it resumed or from an iterator, and only for a wait that gets a
 * stack:
 *
 *   recv, read, connect, ...   the descriptor in the first argument
 *   poll, select               the call's own table of wait queue entries, on the thread's kernel stack. The
 *                              arguments are in user memory, which an iterator cannot read.
 *   epoll                      the instance's tree of items; of a large one, as many as the wait can afford
 *
 * Nothing is locked, so every pointer is followed by a read that can fail. model/socket_wait.h judges the facts. The
 * peer's address travels as the last words of the sample's kernel frames, so other samples are no larger for it.
 */
#pragma once

#include "engine/bpf/programs/describe_wait.h"
#include "engine/bpf/programs/sections.h"
#include "engine/bpf/programs/socket_types.h"

/* A busy event loop's waits are short, and reading its tree would be a large part of each. A client's has few items. */
#define SHORT_EPOLL_NS (5 * NS_PER_MS)
#define MOST_ITEMS_OF_SHORT_EPOLL 3
/* An item takes about 1.5 us, which delays a thread that has just resumed. So it reads more than the least only if a
 * timeout or a peer's reply has woken it: a request that a client has just sent must not pay for the search. */
#define WAITED_NS_PER_ITEM (200 * NS_PER_US)
#define LEAST_ITEMS 32
#define MOST_ITEMS_OF_ENDED_EPOLL 256
#define MOST_ITEMS_OF_ONGOING_EPOLL 512

static __always_inline bool is_tcp(struct sock *socket)
{
    return BPF_CORE_READ(socket, sk_protocol) == IPPROTO_TCP;
}

static __always_inline void read_tcp(struct socket_facts *facts, struct tcp_sock *tcp)
{
    uint32_t sent_at = BPF_CORE_READ(tcp, lsndtime);
    uint32_t received_at = BPF_CORE_READ((struct inet_connection_sock *)tcp, icsk_ack.lrcvtime);
    uint32_t now = bpf_jiffies64(), acknowledged = BPF_CORE_READ(tcp, snd_una);
    uint64_t bytes_retransmitted = BPF_CORE_READ(tcp, bytes_retrans);
    facts->has_history = true;
    facts->has_retransmitted = bytes_retransmitted;
    facts->segments_sent = BPF_CORE_READ(tcp, data_segs_out);
    facts->segments_received = BPF_CORE_READ(tcp, data_segs_in);
    facts->bytes_sent = BPF_CORE_READ(tcp, bytes_sent) - bytes_retransmitted;
    facts->bytes_received = BPF_CORE_READ(tcp, bytes_received);
    facts->sent_ago_ns = (uint64_t)(now - sent_at) * shared.tick_ns;
    facts->received_ago_ns = (uint64_t)(now - received_at) * shared.tick_ns;
    /* Within one tick, we spoke last if that is not acknowledged, or if the segment that did so brought no data. */
    facts->spoke_last = sent_at != received_at ? (int32_t)(sent_at - received_at) > 0
                                               : acknowledged != BPF_CORE_READ(tcp, write_seq) ||
                                                     BPF_CORE_READ(tcp, snd_wl1) == BPF_CORE_READ(tcp, rcv_nxt);
    /* A listener may have a backlog of 0. But only the end that connects counts its SYN as an acknowledged byte. */
    if (BPF_CORE_READ(tcp, bytes_acked) + (BPF_CORE_READ(tcp, snd_nxt) - acknowledged) == facts->bytes_sent)
        facts->origin = SOCKET_ACCEPTED;
}

static __always_inline void read_inet(struct socket_facts *facts, struct sock *socket)
{
    if (!BPF_CORE_READ(socket, __sk_common.skc_dport)) {
        bool has_own_port = BPF_CORE_READ_BITFIELD_PROBED(socket, sk_userlocks) & SOCK_BINDPORT_LOCK;
        facts->origin = has_own_port ? SOCKET_LISTENING : SOCKET_OF_UNKNOWN_ORIGIN;
        return;
    }
    /* An accepted socket begins as a copy of its listener. */
    facts->origin = BPF_CORE_READ(socket, sk_max_ack_backlog) ? SOCKET_ACCEPTED : SOCKET_OPENED;
    if (!is_tcp(socket))
        return;
    if (BPF_CORE_READ(socket, __sk_common.skc_state) == TCP_SYN_SENT)
        facts->awaits_room = true;
    /* A connection that was never made has no history. */
    else if (facts->origin == SOCKET_ACCEPTED || BPF_CORE_READ((struct tcp_sock *)socket, bytes_acked) ||
             BPF_CORE_READ((struct tcp_sock *)socket, data_segs_in))
        read_tcp(facts, (struct tcp_sock *)socket);
}

/* An accepted socket shares its listener's name. The other end has none, or one of its own. */
static __always_inline void read_unix(struct socket_facts *facts, struct sock *socket)
{
    struct unix_sock *peer = (struct unix_sock *)BPF_CORE_READ((struct unix_sock *)socket, peer);
    struct unix_address *name = BPF_CORE_READ((struct unix_sock *)socket, addr), *peer_name = BPF_CORE_READ(peer, addr);
    if (peer_name && (!name || BPF_CORE_READ(name, refcnt.refs.counter) == 1))
        facts->origin = SOCKET_OPENED;
    else if (name)
        facts->origin = SOCKET_ACCEPTED;
    facts->spoke_last = BPF_CORE_READ(socket, sk_wmem_alloc.refs.counter) > 1;
}

/* Sets the inspection's facts. */
__noinline int read_socket(struct scratch *scratch, uint64_t address, uint32_t events)
{
    if (!scratch)
        return false;
    struct sock *socket = (struct sock *)address;
    struct socket_facts *facts = &scratch->sockets.facts;
    *facts = (struct socket_facts){.awaits_room = events & EPOLLOUT};
    uint16_t family = BPF_CORE_READ(socket, __sk_common.skc_family);
    if (BPF_CORE_READ(socket, __sk_common.skc_state) == TCP_LISTEN)
        facts->origin = SOCKET_LISTENING;
    else if (family == AF_INET || family == AF_INET6)
        read_inet(facts, socket);
    else if (family == AF_UNIX && bpf_core_type_exists(struct unix_sock))
        read_unix(facts, socket);
    return true;
}

__noinline int inspect_file(struct scratch *scratch, uint64_t address, uint32_t events)
{
    if (!scratch)
        return false;
    struct socket_inspection *inspection = &scratch->sockets;
    struct file *file = (struct file *)address;
    inspection->files.count++;
    if (wait_kind_of_file(BPF_CORE_READ(file, f_inode, i_mode), false) != WAIT_NETWORK)
        return false;
    struct socket *socket = BPF_CORE_READ(file, private_data);
    uint64_t sock = (uint64_t)BPF_CORE_READ(socket, sk);
    read_socket(scratch, sock, events);
    /* A server may watch a client only for its going away while it works on the request. */
    if (!(events & (EPOLLIN | EPOLLOUT)) && inspection->facts.origin != SOCKET_ACCEPTED)
        return false;
    uint32_t role = socket_role_of(&inspection->facts, &inspection->wait);
    if (role == SOCKET_BRINGS_WORK && !(events & EPOLLIN))
        return false;
    inspection->files.roles |= ROLE_BIT(role);
    /* Of several that owe a reply, the one that was asked first. */
    if (role > inspection->peer_role ||
        (role == inspection->peer_role && inspection->facts.sent_ago_ns > inspection->peer_sent_ago_ns)) {
        inspection->peer_role = role;
        inspection->peer_sent_ago_ns = inspection->facts.sent_ago_ns;
        inspection->peer_socket = sock;
    }
    return true;
}

static __always_inline struct poll_table_entry *poll_entry(struct poll_wqueues *table, uint32_t index)
{
    return (void *)table + bpf_core_field_offset(struct poll_wqueues, inline_entries) +
           (uint64_t)index * bpf_core_type_size(struct poll_table_entry);
}

/* Earlier calls have left their tables on the stack too, but not on a wait queue. */
__noinline int is_live_poll_table(uint64_t address)
{
    struct poll_table_entry *entry = poll_entry((struct poll_wqueues *)address, 0);
    return (uint64_t)BPF_CORE_READ(entry, wait.private) == address &&
           BPF_CORE_READ(entry, wait.entry.next, prev) == __builtin_preserve_access_index(&entry->wait.entry);
}

static long inspect_poll_entry(uint32_t index, struct scratch **context)
{
    struct poll_table_entry *entry = poll_entry((struct poll_wqueues *)(*context)->sockets.poll_table, index);
    inspect_file(*context, (uint64_t)BPF_CORE_READ(entry, filp), BPF_CORE_READ(entry, key));
    return LOOP_ON;
}

#define SEARCHED_WORDS_AT_ONCE 8

/* The table names its thread, and lies a little below the saved registers. */
static long search_poll_table(uint32_t index, struct scratch **context)
{
    struct socket_inspection *inspection = &(*context)->sockets;
    uint64_t *words = inspection->pointers, found = 0;
    uint64_t from = inspection->registers - (index + 1) * SEARCHED_WORDS_AT_ONCE * sizeof(*words);
    bpf_probe_read_kernel(words, SEARCHED_WORDS_AT_ONCE * sizeof(*words), (void *)from);
#pragma unroll
    for (uint32_t i = 0; i < SEARCHED_WORDS_AT_ONCE; i++) {
        found = from + i * sizeof(*words) - bpf_core_field_offset(struct poll_wqueues, polling_task);
        if (words[i] == inspection->task && is_live_poll_table(found)) {
            inspection->poll_table = found;
            return LOOP_DONE;
        }
    }
    return LOOP_ON;
}

__noinline int inspect_poll(struct scratch *scratch)
{
    enum {
        SEARCHED_WORDS = 512,
        MOST_INLINE_ENTRIES = 16
    };
    if (!scratch)
        return false;
    struct scratch *context = scratch;
    bpf_loop(SEARCHED_WORDS / SEARCHED_WORDS_AT_ONCE, search_poll_table, &context, 0);
    struct poll_wqueues *table = (struct poll_wqueues *)scratch->sockets.poll_table;
    /* The first few stand for a call that watches more than fit on the stack. */
    uint32_t count = table ? BPF_CORE_READ(table, inline_index) : 0;
    scratch->sockets.files.has_more = table && BPF_CORE_READ(table, table);
    bpf_loop(MIN(count, MOST_INLINE_ENTRIES), inspect_poll_entry, &context, 0);
    return true;
}

static __always_inline void push_epoll_item(struct socket_inspection *inspection, struct rb_node *node)
{
    uint64_t index = inspection->pointer_count;
    keep_check(index);
    if (!node)
        return;
    if (index < ARRAY_LENGTH(inspection->pointers)) {
        inspection->pointers[index] = (uint64_t)node;
        inspection->pointer_count++;
    } else {
        inspection->files.has_more = true;
    }
}

static __always_inline void inspect_epoll_item(struct scratch *scratch, struct epitem *item)
{
    uint32_t events = BPF_CORE_READ(item, event.events);
    /* By edge, a program asks for both directions once and for all. */
    inspect_file(scratch, (uint64_t)BPF_CORE_READ(item, ffd.file), events & EPOLLET ? events & ~EPOLLOUT : events);
}

/* Depth first, so that no more items are pending than the tree is high. False if none was. */
__noinline int inspect_next_epoll_item(struct scratch *scratch)
{
    if (!scratch)
        return false;
    struct socket_inspection *inspection = &scratch->sockets;
    uint64_t index = inspection->pointer_count - 1;
    keep_check(index);
    if (index >= ARRAY_LENGTH(inspection->pointers))
        return false;
    struct rb_node *node = (struct rb_node *)inspection->pointers[index];
    inspection->pointer_count = index;
    push_epoll_item(inspection, BPF_CORE_READ(node, rb_left));
    push_epoll_item(inspection, BPF_CORE_READ(node, rb_right));
    inspect_epoll_item(scratch, (void *)node - bpf_core_field_offset(struct epitem, rbn));
    return true;
}

static long walk_epoll_items(uint32_t index, struct scratch **context)
{
    if (index >= LEAST_ITEMS && watched_files_hold_up_a_client(&(*context)->sockets.files))
        return LOOP_DONE;
    return inspect_next_epoll_item(*context) ? LOOP_ON : LOOP_DONE;
}

/* Reads the item that ended the wait, so that a peer's reply is found in a tree of any size. */
__noinline int was_woken_by_work(struct scratch *scratch, uint64_t address)
{
    if (!scratch)
        return false;
    struct eventpoll *instance = (struct eventpoll *)address;
    void *ready = BPF_CORE_READ(instance, rdllist.next);
    if ((uint64_t)ready == address + bpf_core_field_offset(struct eventpoll, rdllist))
        return false;
    inspect_epoll_item(scratch, ready - bpf_core_field_offset(struct epitem, rdllink));
    scratch->sockets.files.count = 0; /* it is in the tree too */
    return !(scratch->sockets.files.roles & ROLE_BIT(SOCKET_OWES));
}

static __always_inline uint32_t affordable_epoll_items(struct scratch *scratch, struct eventpoll *instance)
{
    const struct wait_progress *wait = &scratch->sockets.wait;
    if (wait->has_ended && wait->waited_ns < SHORT_EPOLL_NS)
        return MOST_ITEMS_OF_SHORT_EPOLL;
    if (wait->has_ended && was_woken_by_work(scratch, (uint64_t)instance))
        return LEAST_ITEMS;
    uint64_t most = wait->has_ended ? MOST_ITEMS_OF_ENDED_EPOLL : MOST_ITEMS_OF_ONGOING_EPOLL;
    uint64_t earned = MAX(wait->waited_ns / WAITED_NS_PER_ITEM, LEAST_ITEMS);
    return MIN(earned, most);
}

__noinline int inspect_epoll(struct scratch *scratch, uint64_t file)
{
    if (!scratch)
        return false;
    struct socket_inspection *inspection = &scratch->sockets;
    struct scratch *context = scratch;
    struct eventpoll *instance = BPF_CORE_READ((struct file *)file, private_data);
    inspection->files.is_epoll = true;
    push_epoll_item(inspection, BPF_CORE_READ(instance, rbr.rb_root.rb_node));
    bpf_loop(affordable_epoll_items(scratch, instance), walk_epoll_items, &context, 0);
    if (inspection->pointer_count)
        inspection->files.has_more = true;
    return true;
}

__noinline int add_peer_address(struct scratch *scratch)
{
    if (!scratch)
        return false;
    struct sock *socket = (struct sock *)scratch->sockets.peer_socket;
    uint64_t depth = scratch->sample.kernel_depth;
    keep_check(depth);
    if (depth > RECORD_KERNEL_FRAMES - RECORD_PEER_WORDS)
        depth = RECORD_KERNEL_FRAMES - RECORD_PEER_WORDS;
    struct peer_address *peer = (struct peer_address *)&scratch->sample.words[depth];
    scratch->sample.kernel_depth = depth + RECORD_PEER_WORDS;
    peer->family = BPF_CORE_READ(socket, __sk_common.skc_family);
    peer->port = BPF_CORE_READ(socket, __sk_common.skc_dport);
    if (peer->family == AF_INET) {
        bpf_core_read(peer->bytes, sizeof(uint32_t), &socket->__sk_common.skc_daddr);
    } else if (peer->family == AF_INET6 && bpf_core_field_exists(socket->__sk_common.skc_v6_daddr)) {
        bpf_core_read(peer->bytes, sizeof(struct in6_addr), &socket->__sk_common.skc_v6_daddr);
    } else if (bpf_core_type_exists(struct unix_sock)) {
        struct unix_sock *other = (struct unix_sock *)BPF_CORE_READ((struct unix_sock *)socket, peer);
        struct unix_address *name = BPF_CORE_READ(other, addr);
        uint64_t length = BPF_CORE_READ(name, len) - sizeof(peer->family);
        keep_check(length);
        if (length > sizeof(peer->bytes))
            length = 0;
        peer->path_length = length;
        bpf_probe_read_kernel(peer->bytes, length,
                              (void *)name + bpf_core_field_offset(struct unix_address, name) + sizeof(peer->family));
    }
    return true;
}

__noinline int inspect_call(struct scratch *scratch, int64_t number, uint64_t file)
{
    if (!scratch)
        return false;
    struct socket_inspection *inspection = &scratch->sockets;
    struct wait *wait = &scratch->sample.wait;
    bool has_ended = wait->woken_ns != WAIT_ONGOING;
    uint64_t now_ns = bpf_ktime_get_ns();
    inspection->wait = (struct wait_progress){
        .waited_ns = now_ns - wait->start_ns,
        .woken_ago_ns = has_ended ? now_ns - wait->woken_ns + 2 * shared.tick_ns : 0,
        .has_ended = has_ended,
        .was_seen_to_begin = wait->start_ns > current_plan()->tracking_since_ns,
    };
    inspection->files = (struct watched_files){0};
    inspection->poll_table = inspection->pointer_count = inspection->peer_role = 0;
    if (wait->kind == WAIT_NETWORK)
        inspect_file(scratch, file, wait_call_awaits_room(number) ? EPOLLOUT : EPOLLIN);
    else if (wait_call_is_epoll(number))
        inspect_epoll(scratch, file);
    else if (number != __NR_io_uring_enter)
        inspect_poll(scratch);
    else
        inspection->files.has_more = true;
    wait->awaits = watched_files_await(&inspection->files, &inspection->wait);
    if (wait_has_peer(wait))
        add_peer_address(scratch);
    return true;
}

/* Completes the scratch's sample of a wait, once it has its kernel frames. */
static __always_inline void inspect_sockets(struct scratch *scratch, struct task_struct *task)
{
    uint32_t kind = scratch->sample.wait.kind;
    struct wait_call call = current_call(task);
    if (wait_call_reads_input(&call, kind))
        scratch->sample.wait.awaits = AWAITS_INPUT;
    if (!wait_is_for_descriptor(kind))
        return;
    scratch->sockets.task = (uint64_t)task;
    scratch->sockets.registers = (uint64_t)bpf_task_pt_regs(task);
    inspect_call(scratch, call.number, (uint64_t)file_of(task, (uint32_t)call.arguments[0]));
}

/* A function of its own, since the stack frames of a walk leave no room for its variables. */
__noinline int inspect_own_sockets(struct scratch *scratch)
{
    if (scratch)
        inspect_sockets(scratch, bpf_get_current_task_btf());
    return 0;
}
