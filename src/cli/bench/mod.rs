//! The benchmarks that run in the simulator. They are compiled only with the cargo feature `bench`.

pub mod deadlines;
pub mod placement;
pub mod search;
pub mod workers;
pub mod workflows;

use std::sync::{Mutex, PoisonError};

/// Measures each case, on as many threads as there are cores, and returns the measurements in the order of the cases.
fn on_all_cores<C: Send, M: Send>(
    cases: Vec<C>,
    measure: impl Fn(C) -> anyhow::Result<M> + Sync,
) -> anyhow::Result<Vec<M>> {
    let todo = Mutex::new(cases.into_iter().enumerate());
    let work = || {
        let next = || todo.lock().unwrap_or_else(PoisonError::into_inner).next();
        std::iter::from_fn(next).map(|(index, case)| (index, measure(case))).collect::<Vec<_>>()
    };
    let mut done: Vec<_> = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, measured)| measured).collect()
}
