//! The Rust side of `compare.py`: a JSON line for each job, with its best time and its allocations.
//!
//! `timings [--rows N] [--runs N] [--job JOB] [WORKLOAD]..`
//!
//! `timings --floor INPUT UNPACKED OUT` prints only the seconds of [`floor::cpu_seconds`].

mod cases;
#[path = "cases/floor.rs"]
mod floor;

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::time::{Duration, Instant};

use mimalloc::MiMalloc;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[allow(unsafe_code)]
// SAFETY: every call goes to the command's allocator as it came.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.realloc(pointer, layout, size) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn main() {
    let (mut rows, mut runs, mut names) = (usize::MAX, 10, Vec::new());
    let (mut args, mut only_job) = (std::env::args().skip(1), None);
    while let Some(arg) = args.next() {
        let mut value = || args.next().expect("the flag takes a value");
        match arg.as_str() {
            "--rows" => rows = value().parse().expect("a number"),
            "--runs" => runs = value().parse().expect("a number"),
            "--job" => only_job = Some(value()),
            "--floor" => return println!("{}", floor::cpu_seconds(&value(), &value(), &value())),
            "--bench" => {}
            _ => names.push(arg),
        }
    }
    for workload in cases::workloads(
        |name| names.is_empty() || names.iter().any(|wanted| wanted == name),
        rows,
    ) {
        let mut jobs = workload.jobs();
        jobs.retain(|(job, _)| only_job.as_ref().is_none_or(|only| only == job));
        let mut best = vec![(Duration::MAX, 0); jobs.len()];
        // The jobs take turns, so that a slow spell of the machine does not fall on one alone.
        for _ in 0..runs {
            for ((_, run), best) in jobs.iter().zip(&mut best) {
                let (allocations, start) = (ALLOCATIONS.get(), Instant::now());
                let _kept = run();
                *best = (*best).min((start.elapsed(), ALLOCATIONS.get() - allocations));
            }
        }
        for ((job, _), (time, allocations)) in jobs.iter().zip(best) {
            let [ns, allocations] = [time.as_nanos() as f64, allocations as f64]
                .map(|total| total / workload.rows as f64);
            println!(
                r#"{{"workload": "{}", "job": "{job}", "ns": {ns:.1}, "allocations": {allocations:.3}}}"#,
                workload.name
            );
        }
    }
}
