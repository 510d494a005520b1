//! inject_leak_rust: as inject_leak.
use std::hint::black_box;

#[no_mangle]
#[inline(never)]
fn leak(size: usize) {
    std::mem::forget(black_box(Vec::<u8>::with_capacity(size)));
}

#[no_mangle]
#[inline(never)]
fn make_garbage(size: usize) {
    for _ in 0..10 {
        drop(black_box(vec![0u8; size]));
    }
}

fn main() {
    println!("ready");
    for line in std::io::stdin().lines() {
        let wanted: usize = line.unwrap().split(' ').nth(1).unwrap().parse().unwrap();
        let mut leaked = 0;
        while leaked < wanted {
            leak(256);
            make_garbage(256);
            leaked += 256;
        }
        println!("leak {leaked}");
    }
}
