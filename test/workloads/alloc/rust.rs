//! alloc_rust: allocates through Rust's default allocator, and prints what each function allocated.
use std::alloc::{alloc, alloc_zeroed, dealloc, realloc, Layout};

const SIZE: usize = 4096;
const BLOCKS: usize = 12;
const KEPT: usize = 3;

/// Keeps an allocation from being optimized away. The standard library's own is too new for Debian 12.
#[inline(always)]
fn black_box(mut block: *mut u8) -> *mut u8 {
    unsafe { std::arch::asm!("/* {0} */", inout(reg) block) };
    block
}

#[inline(always)]
fn exercise(alignment: usize, allocate: impl Fn(Layout) -> *mut u8) {
    let layout = Layout::from_size_align(SIZE, alignment).unwrap();
    for index in 0..BLOCKS {
        let block = black_box(allocate(layout));
        assert!(!block.is_null());
        if index >= KEPT {
            unsafe { dealloc(block, layout) };
        }
    }
}

#[no_mangle]
#[inline(never)]
fn use_alloc() {
    exercise(8, |layout| unsafe { alloc(layout) });
}

#[no_mangle]
#[inline(never)]
fn use_alloc_zeroed() {
    exercise(8, |layout| unsafe { alloc_zeroed(layout) });
}

#[no_mangle]
#[inline(never)]
fn use_aligned() {
    exercise(256, |layout| unsafe { alloc(layout) });
}

#[no_mangle]
#[inline(never)]
fn use_realloc() {
    let small = Layout::new::<u64>();
    exercise(8, |layout| unsafe {
        realloc(black_box(alloc(small)), small, layout.size())
    });
}

fn print_usage(name: &str, calls_per_block: usize, bytes_per_block: usize) {
    println!("{name}.alloc_objects {}", BLOCKS * calls_per_block);
    println!("{name}.alloc_space {}", BLOCKS * bytes_per_block);
    println!("{name}.inuse_objects {KEPT}");
    println!("{name}.inuse_space {}", KEPT * SIZE);
}

fn main() {
    use_alloc();
    use_alloc_zeroed();
    use_aligned();
    use_realloc();
    print_usage("use_alloc", 1, SIZE);
    print_usage("use_alloc_zeroed", 1, SIZE);
    print_usage("use_aligned", 1, SIZE);
    print_usage("use_realloc", 2, SIZE + 8);
}
