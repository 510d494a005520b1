/* The kernel's types for sockets and for the calls that watch them. See kernel.h. */
#pragma once

#include "engine/bpf/programs/kernel.h"

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define IPPROTO_TCP 6
#define SOCK_BINDPORT_LOCK 8
/* Sockets of all families use TCP's states. */
#define TCP_SYN_SENT 2
#define TCP_LISTEN 10
#define EPOLLIN 0x1
#define EPOLLOUT 0x4
#define EPOLLET 0x80000000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;

typedef struct refcount_struct {
    atomic_t refs;
} refcount_t;

struct in6_addr {
    uint8_t bytes[16];
};

struct sock_common {
    uint32_t skc_daddr;
    uint16_t skc_dport;
    unsigned short skc_family;
    unsigned char skc_state;
    struct in6_addr skc_v6_daddr;
};

struct sock {
    struct sock_common __sk_common;
    refcount_t sk_wmem_alloc;
    uint8_t sk_userlocks : 4; /* a byte in later kernels */
    uint16_t sk_protocol;
    uint32_t sk_max_ack_backlog;
};

struct socket {
    struct sock *sk;
};

struct inet_connection_sock {
    struct {
        uint32_t lrcvtime;
    } icsk_ack;
};

struct tcp_sock {
    uint64_t bytes_acked;
    uint64_t bytes_sent;
    uint64_t bytes_retrans;
    uint64_t bytes_received;
    uint32_t data_segs_out;
    uint32_t data_segs_in;
    uint32_t lsndtime;
    uint32_t write_seq;
    uint32_t snd_una;
    uint32_t snd_nxt;
    uint32_t snd_wl1;
    uint32_t rcv_nxt;
};

struct sockaddr_un {
    char sun_path[108];
};

struct unix_address {
    refcount_t refcnt;
    int len;
    struct sockaddr_un name[];
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

struct list_head {
    struct list_head *next;
    struct list_head *prev;
};

struct wait_queue_entry {
    void *private;
    struct list_head entry;
};

struct poll_table_entry {
    struct file *filp;
    unsigned int key;
    struct wait_queue_entry wait;
};

struct poll_wqueues {
    struct poll_table_page *table;
    struct task_struct *polling_task;
    int inline_index;
    struct poll_table_entry inline_entries[1];
};

struct rb_node {
    struct rb_node *rb_right;
    struct rb_node *rb_left;
};

struct rb_root {
    struct rb_node *rb_node;
};

struct rb_root_cached {
    struct rb_root rb_root;
};

struct eventpoll {
    struct list_head rdllist;
    struct rb_root_cached rbr;
};

struct epoll_filefd {
    struct file *file;
};

struct epoll_event {
    unsigned int events;
};

struct epitem {
    struct rb_node rbn;
    struct list_head rdllink;
    struct epoll_filefd ffd;
    struct epoll_event event;
};

#pragma clang attribute pop
