workload(relay relay.c)
workload(bystanders bystanders.c)
workload(ownerless_convoy ownerless_convoy.c MUSL)
workload(rust_convoy rust_convoy.rs)
