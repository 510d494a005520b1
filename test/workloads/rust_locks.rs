//! rust_locks ROUNDS: contends for the standard library's locks, beside threads that idle in its other waits.

use std::sync::{mpsc, Condvar, Mutex, RwLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const HOLD: Duration = Duration::from_millis(30);

static LEDGER: Mutex<u64> = Mutex::new(0);
static CATALOGUE: RwLock<u64> = RwLock::new(0);
static PRICES: RwLock<u64> = RwLock::new(0);
static POOL: Mutex<()> = Mutex::new(());
static POOL_HAS_WORK: Condvar = Condvar::new();

#[inline(never)]
fn pass_plain() -> u64 {
    *LEDGER.lock().unwrap()
}

#[inline(never)]
fn pass_reader() -> u64 {
    *CATALOGUE.read().unwrap()
}

#[inline(never)]
fn pass_writer() -> u64 {
    *PRICES.write().unwrap()
}

fn start(name: &str, run: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    thread::Builder::new().name(name.into()).spawn(run).unwrap()
}

fn times_blocked() -> u64 {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let count = status
        .lines()
        .find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    count.unwrap().trim().parse().unwrap()
}

/// One thread holds the lock while another, called `name`, measures how long it waits to pass.
fn contest<Guard: 'static>(name: &'static str, rounds: u32, hold: fn() -> Guard, pass: fn() -> u64) -> JoinHandle<()> {
    start("holder", move || {
        let (tell_held, held) = mpsc::channel();
        let (tell_passed, passed) = mpsc::channel();
        let waiter = start(name, move || {
            let mut waited = Duration::ZERO;
            let mut waits = 0;
            for () in held {
                let waits_before = times_blocked();
                let before = Instant::now();
                pass();
                waited += before.elapsed();
                waits += times_blocked() - waits_before;
                tell_passed.send(()).unwrap();
            }
            println!("{name} {}\n{name}_waits {waits}", waited.as_nanos());
        });
        for _ in 0..rounds {
            let guard = hold();
            tell_held.send(()).unwrap();
            thread::sleep(HOLD);
            drop(guard);
            passed.recv().unwrap();
        }
        drop(tell_held);
        waiter.join().unwrap();
    })
}

fn main() {
    let rounds = std::env::args().nth(1).unwrap().parse().unwrap();
    // A condition variable waits on its count of notifications, which passes through a held mutex's value.
    let idler = start("condition", || {
        drop(POOL_HAS_WORK.wait_while(POOL.lock().unwrap(), |_| true))
    });
    start("join", || idler.join().unwrap());
    let (send_job, jobs) = mpsc::channel();
    start("channel", move || jobs.iter().for_each(drop));

    let holders = [
        contest("plain", rounds, || LEDGER.lock().unwrap(), pass_plain),
        contest("reader", rounds, || CATALOGUE.write().unwrap(), pass_reader),
        contest("writer", rounds, || PRICES.read().unwrap(), pass_writer),
    ];
    for round in 0..rounds {
        thread::sleep(HOLD);
        send_job.send(round).unwrap();
        if round % 4 == 0 {
            POOL_HAS_WORK.notify_one();
        }
    }
    for holder in holders {
        holder.join().unwrap();
    }
}
