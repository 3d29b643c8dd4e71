//! Criterion benchmarks of each job on each workload, beside serde-pickle.

mod cases;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn cells(criterion: &mut Criterion) {
    for workload in cases::workloads(|_| true, usize::MAX) {
        let mut group = criterion.benchmark_group(&workload.name);
        group
            .sample_size(10)
            .throughput(Throughput::Elements(workload.rows as u64));
        for (name, job) in workload.jobs() {
            group.bench_function(name, |bencher| {
                bencher.iter_batched(|| (), |()| job(), BatchSize::PerIteration)
            });
        }
    }
}

criterion_group!(benches, cells);
criterion_main!(benches);
