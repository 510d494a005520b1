//! rust_convoy ROUNDS: one function holds a mutex for long, and a crowd queues behind it and passes the mutex on.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

static PRICES: Mutex<u64> = Mutex::new(0);
static IS_OVER: AtomicBool = AtomicBool::new(false);

#[inline(never)]
fn recompute(price: u64) -> u64 {
    (0..100_000).fold(price, |sum, item| black_box(sum ^ item))
}

#[inline(never)]
fn reload_prices() {
    let mut prices = PRICES.lock().unwrap();
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(60) {
        *prices = recompute(*prices);
    }
}

#[inline(never)]
fn read_price() -> u64 {
    *PRICES.lock().unwrap()
}

fn serve() {
    while !IS_OVER.load(Ordering::Relaxed) {
        black_box(read_price());
        thread::sleep(Duration::from_millis(5));
    }
}

fn main() {
    let rounds: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    let readers: Vec<_> = (0..6).map(|_| thread::spawn(serve)).collect();
    for _ in 0..rounds {
        reload_prices();
        thread::sleep(Duration::from_millis(15));
    }
    IS_OVER.store(true, Ordering::Relaxed);
    readers.into_iter().for_each(|reader| reader.join().unwrap());
}
