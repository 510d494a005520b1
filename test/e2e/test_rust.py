"""Rust's frames in all four profiles, under both mangling schemes, and parking_lot's locks."""

import re
from pathlib import Path

import pytest

from support.paths import BUILD, workload

pytestmark = pytest.mark.root

SOURCE = Path(__file__).parents[1] / "workloads" / "rust" / "service.rs"
PACKAGED_CRATES = Path("/usr/share/cargo/registry")
MANIFEST = f"""
[package]
name = "service"
version = "0.0.0"
edition = "2021"
[[bin]]
name = "service"
path = "{SOURCE}"
[dependencies]
parking_lot = {{ version = "0.12", optional = true }}
[profile.dev]
opt-level = 1
"""


def record(quartet, program):
    target = quartet.processes.start_ready(program, env={"LD_PRELOAD": BUILD / "libquartet_alloc.so"})
    recorder = quartet.attach(target, "-F", 997)
    target.send()
    return recorder.finish(), target.figures


@pytest.mark.parametrize("program", ["rust_service", "rust_service_v0"])
def test_each_profile_has_rusts_own_frames(quartet, assert_share, assert_close, program):
    batches, figures = record(quartet, workload(program))
    cpu = batches.samples("cpu")
    chain = cpu.under("service::main", "service::serve", re.compile(r"^<?service::Order>?::parse$"), "service::mix")
    assert_share("with the chain", chain, cpu, "samples", 0.95)
    allocated = batches.samples("alloc").under("service::fill_cache").total("alloc_space")
    assert_close("allocated", allocated, figures["allocated"], 0.05)
    held = re.compile("^service::wait_while_held")
    assert_close("delay", batches.samples("lock").under(held).total("delay"), figures["waited"], 0.07)
    assert batches.samples("offcpu").under(held).labelled(wait="timer").total("off_cpu") > 390e6


@pytest.mark.tools("cargo")
@pytest.mark.skipif(not list(PACKAGED_CRATES.glob("parking_lot-0.12*")), reason="needs librust-parking-lot-dev")
def test_parking_lots_locks_are_lock_time(quartet, processes, assert_close):
    (processes.folder / "Cargo.toml").write_text(MANIFEST)
    settings = ["source.crates-io.replace-with='packaged'", f"source.packaged.directory='{PACKAGED_CRATES}'"]
    processes.output("cargo", "build", "--offline", "--features=parking_lot", *(f"--config={s}" for s in settings))
    batches, figures = record(quartet, processes.folder / "target" / "debug" / "service")
    waits = batches.samples("lock").under(re.compile("parking_lot::raw_"))
    assert_close("delay", waits.total("delay"), figures["waited"], 0.07)
