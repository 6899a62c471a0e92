//! The same work on many entries, in threads. It mostly waits for the disk, so they outnumber the cores.

use std::thread;

/// Fewer entries are done sooner than a thread starts.
const SMALLEST_SHARE: usize = 32;
const MOST_THREADS: usize = 8;

/// `work`'s result for each of `items`, in their order.
///
/// A thread stops at its first failure. What it leaves is done once all have ended, so `work` must bear
/// repeating, and the error that is returned never comes from two threads being in each other's way.
pub fn spread<T: Sync, R: Send, E>(items: &[T], work: impl Fn(&T) -> Result<R, E> + Sync) -> Result<Vec<R>, E> {
    let threads = MOST_THREADS.min(items.len() / SMALLEST_SHARE);
    if threads < 2 {
        return items.iter().map(work).collect();
    }
    let (shares, work) = (items.chunks(items.len().div_ceil(threads)), &work);
    let begun: Vec<Vec<R>> = thread::scope(|scope| {
        let start = |share| {
            let each = move || <[T]>::iter(share).map_while(|item| work(item).ok()).collect();
            thread::Builder::new().spawn_scoped(scope, each).ok()
        };
        let started: Vec<_> = shares.clone().map(start).collect();
        started.into_iter().map(|thread| thread.and_then(|thread| thread.join().ok()).unwrap_or_default()).collect()
    });
    let rests = shares.zip(begun).flat_map(|(share, done)| {
        let rest = share[done.len()..].iter().map(work);
        done.into_iter().map(Ok).chain(rest)
    });
    rests.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_that_repeats_is_returned_and_the_order_is_kept() {
        let (numbers, caller) = (Vec::from_iter(0..1000), thread::current().id());
        let fails_in_threads = |&n: &i32| if n % 7 == 6 && thread::current().id() != caller { Err(n) } else { Ok(n) };
        assert_eq!(spread(&numbers, fails_in_threads), Ok(numbers.clone()));
        assert_eq!(spread(&numbers, |&n| if n % 400 == 399 { Err(n) } else { Ok(()) }), Err(399));
    }
}
