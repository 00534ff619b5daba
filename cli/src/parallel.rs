//! Works on functions in parallel, and hands the results on in order as they come.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use anyhow::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};

/// How many finished results may wait for an earlier one. It bounds the memory that they take.
const BACKLOG: usize = 1024;
const STACK_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Jobs {
    /// How many functions to work on at once [default: one for each processor]
    #[arg(short, long, value_name = "N", value_parser = crate::number::count)]
    jobs: Option<usize>,
}

struct Queue<T, F> {
    next: usize,
    waiting: BTreeMap<usize, T>,
    /// The thread that hands results on takes this out, so that the others can go on working meanwhile.
    consume: Option<F>,
    outcome: Result<()>,
}

impl Jobs {
    fn count(&self) -> usize {
        self.jobs.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get)).min(BACKLOG)
    }

    /// Gives the library as many threads, for the work that it spreads itself.
    pub fn start_pool(&self) -> Result<()> {
        Ok(rayon::ThreadPoolBuilder::new().num_threads(self.count()).stack_size(STACK_BYTES).build_global()?)
    }

    /// Gives `consume` each item with what `work` made of it, in order. A panic costs only its item, which gets the message.
    pub fn for_each<Item: Sync, T: Send>(
        &self,
        items: &[Item],
        work: impl Fn(&Item) -> T + Sync,
        consume: impl FnMut(&Item, Result<T, String>) -> Result<()> + Send,
    ) -> Result<()> {
        self.for_each_with(items, || (), |(), item| work(item), consume)
    }

    /// The same, with a state for each thread.
    pub fn for_each_with<Item: Sync, State, T: Send>(
        &self,
        items: &[Item],
        start: impl Fn() -> State + Sync,
        work: impl Fn(&mut State, &Item) -> T + Sync,
        consume: impl FnMut(&Item, Result<T, String>) -> Result<()> + Send,
    ) -> Result<()> {
        let runs: Vec<_> = items.chunks(1).collect();
        self.for_each_run(&runs, start, |state, run| vec![caught(|| work(state, &run[0]))], consume)
    }

    /// The same for runs of items, each of which one thread takes whole. `work` gives a result for each item of a run.
    pub fn for_each_run<Item: Sync, State, T: Send>(
        &self,
        runs: &[&[Item]],
        start: impl Fn() -> State + Sync,
        work: impl Fn(&mut State, &[Item]) -> Vec<Result<T, String>> + Sync,
        consume: impl FnMut(&Item, Result<T, String>) -> Result<()> + Send,
    ) -> Result<()> {
        // A thread's run may wait for those of the others, so the backlog holds several for each.
        let count = runs.iter().map(|run| run.len()).sum::<usize>();
        let backlog = (BACKLOG * runs.len() / count.max(1)).max(4 * self.count());
        let jobs = self.count();
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} functions, {eta} left")?;
        let bar = ProgressBar::new(count as u64).with_style(style);
        let shares_terminal = !bar.is_hidden() && std::io::IsTerminal::is_terminal(&std::io::stdout());
        let queue = Mutex::new(Queue { next: 0, waiting: BTreeMap::new(), consume: Some(consume), outcome: Ok(()) });
        let (unclaimed, has_room) = (AtomicUsize::new(0), Condvar::new());
        let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
        let worker = || {
            let mut state = start();
            while let Some((index, run)) =
                Some(unclaimed.fetch_add(1, Ordering::Relaxed)).and_then(|at| Some((at, runs.get(at)?)))
            {
                let results = work(&mut state, run);
                bar.inc(run.len() as u64);
                let is_too_early = |queue: &mut Queue<_, _>| index >= queue.next + backlog && queue.outcome.is_ok();
                let mut queue = has_room.wait_while(lock(), is_too_early).unwrap_or_else(PoisonError::into_inner);
                queue.waiting.insert(index, results);
                if let Some(mut consume) = queue.consume.take() {
                    while let (Ok(()), next) = (&queue.outcome, queue.next)
                        && let Some(results) = queue.waiting.remove(&next)
                    {
                        drop(queue);
                        let hand_on = || {
                            let mut each = runs[next].iter().zip(results);
                            caught(|| each.try_for_each(|(item, result)| consume(item, result)))
                                .map_err(Error::msg)
                                .flatten()
                        };
                        let outcome = if shares_terminal { bar.suspend(hand_on) } else { hand_on() };
                        queue = lock();
                        (queue.next, queue.outcome) = (next + 1, outcome);
                        if queue.waiting.len() >= backlog / 2 || queue.outcome.is_err() {
                            has_room.notify_all();
                        }
                    }
                    queue.consume = Some(consume);
                }
                if queue.outcome.is_err() {
                    return;
                }
            }
        };
        std::thread::scope(|scope| {
            let spawn = |_| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker).map(drop);
            (0..jobs.min(runs.len())).try_for_each(spawn)
        })?;
        bar.finish_and_clear();
        // glibc keeps what the workers freed in their own arenas, where this thread cannot use it.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it touches only free memory.
        let _ = unsafe { libc::malloc_trim(0) };
        queue.into_inner().unwrap_or_else(PoisonError::into_inner).outcome
    }
}

/// What `work` gives, or the message of its panic.
pub fn caught<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        format!("internal error: {}", message.unwrap_or("no message"))
    })
}
