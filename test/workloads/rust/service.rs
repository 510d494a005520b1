//! Says "ready" and waits for a line; then computes, allocates, and waits for a lock that a sleeping thread holds.
//! With the feature `parking_lot`, the locks are that crate's.
use std::time::{Duration, Instant};

#[cfg(feature = "parking_lot")]
use parking_lot::{Mutex, RwLock};
#[cfg(not(feature = "parking_lot"))]
use std::sync::{Mutex, RwLock};

static LEDGER: Mutex<u64> = Mutex::new(0);
static PRICES: RwLock<u64> = RwLock::new(0);

fn opaque<T>(value: T) -> T {
    let copy = unsafe { std::ptr::read_volatile(&value) };
    std::mem::forget(value);
    copy
}

#[inline(always)]
fn mix(mut value: u64) -> u64 {
    for round in 0..100_000 {
        value = opaque(value.wrapping_mul(31) ^ round);
    }
    value
}

struct Order(u64);

impl Order {
    #[inline(never)]
    fn parse(&mut self) {
        self.0 = mix(self.0);
    }
}

#[inline(never)]
fn serve() {
    let (start, mut order) = (Instant::now(), Order(1));
    while start.elapsed() < Duration::from_millis(700) {
        order.parse();
    }
}

#[inline(never)]
fn fill_cache() -> usize {
    opaque(Vec::<u8>::with_capacity(64 << 20)).capacity()
}

#[inline(never)]
fn wait_while_held<G: 'static>(take: fn() -> G) -> Duration {
    let guard = take();
    let waiter = std::thread::spawn(move || {
        let start = Instant::now();
        drop(take());
        start.elapsed()
    });
    std::thread::sleep(Duration::from_millis(200));
    drop(guard);
    waiter.join().unwrap()
}

fn main() {
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    serve();
    println!("allocated {}", fill_cache());
    let waited = wait_while_held(|| LEDGER.lock()) + wait_while_held(|| PRICES.write());
    println!("waited {}", waited.as_nanos());
}
