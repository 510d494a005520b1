//! See pool.h.

use std::sync::{mpsc, Condvar, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

static ACCOUNTS: Mutex<()> = Mutex::new(());
static QUEUE: Mutex<()> = Mutex::new(());
static HAS_WORK: Condvar = Condvar::new();

fn start(name: &str, run: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    thread::Builder::new().name(name.into()).spawn(run).unwrap()
}

fn main() {
    // A Condvar sleeps on its count of notifications, so this one sleeps on the value of a held mutex.
    HAS_WORK.notify_one();
    HAS_WORK.notify_one();
    for _ in 0..3 {
        start("pool", || drop(HAS_WORK.wait_while(QUEUE.lock().unwrap(), |_| true)));
    }
    let (_send_job, jobs) = mpsc::channel::<()>();
    start("pool", move || jobs.iter().for_each(drop));
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();

    let (tell_held, held) = mpsc::channel();
    let (tell_passed, passed) = mpsc::channel();
    let contender = start("contender", move || {
        let mut waited = Duration::ZERO;
        for () in held {
            let before = Instant::now();
            drop(ACCOUNTS.lock());
            waited += before.elapsed();
            tell_passed.send(()).unwrap();
        }
        println!("contender {}", waited.as_nanos());
    });
    for _ in 0..15 {
        let guard = ACCOUNTS.lock();
        tell_held.send(()).unwrap();
        thread::sleep(Duration::from_millis(30));
        drop(guard);
        passed.recv().unwrap();
    }
    drop(tell_held);
    contender.join().unwrap();
}
