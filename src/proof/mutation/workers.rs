//! Shares jobs among several suite runners, each on a thread of its own.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{panic, thread};

use tracing::Span;

use crate::model::fault::Fault;
use crate::proof::suite_runner::SuiteRunner;

/// Does each job on whichever suite runner is free. No job starts after one has failed or has returned `Break`.
/// With no `others`, the jobs run in order on this thread. Otherwise the results are in no order.
pub fn run_in_parallel<'a, Job: Sync, Output: Send>(
    suite_runner: &mut SuiteRunner<'a>,
    others: &mut [SuiteRunner<'a>],
    jobs: &[Job],
    work: impl Fn(&mut SuiteRunner<'a>, &Job) -> Result<ControlFlow<Output, Output>, Fault> + Sync,
) -> Result<Vec<Output>, Fault> {
    let next_job = AtomicUsize::new(0);
    let is_over = AtomicBool::new(false);
    let take_jobs = |suite_runner: &mut SuiteRunner<'a>| -> Result<Vec<Output>, Fault> {
        let mut outputs = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            let Some(job) = jobs.get(next_job.fetch_add(1, Ordering::Relaxed)) else {
                break;
            };
            let result = work(suite_runner, job);
            if !matches!(result, Ok(ControlFlow::Continue(_))) {
                is_over.store(true, Ordering::Relaxed);
            }
            let (ControlFlow::Continue(output) | ControlFlow::Break(output)) = result?;
            outputs.push(output);
        }
        Ok(outputs)
    };
    let parent_span = Span::current();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for other in others {
            threads.push(scope.spawn(|| parent_span.in_scope(|| take_jobs(other))));
        }
        let own_outputs = take_jobs(suite_runner);
        let mut outputs = Vec::new();
        for thread in threads {
            match thread.join() {
                Ok(result) => outputs.extend(result?),
                Err(payload) => panic::resume_unwind(payload),
            }
        }
        outputs.extend(own_outputs?);
        Ok(outputs)
    })
}
