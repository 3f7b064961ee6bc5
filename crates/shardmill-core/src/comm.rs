//! Collective operations between workers.
//!
//! Every collective phase first agrees on success, so that an error on one rank is returned on all,
//! and no rank blocks on one that has returned. Store the local work in a `Result`, without `?`,
//! and pass that to [`gather`] or [`agree_on_success`].

use std::sync::mpsc::{self, Receiver, Sender};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Part, Result, wire};

/// A group of workers. All ranks make the same calls in the same order, each from the thread that
/// called into Shardmill.
pub trait Communicator {
    /// This worker's rank and the number of ranks.
    fn part(&self) -> Part;

    /// Sends `message` to every rank, and returns every rank's, in rank order.
    ///
    /// # Errors
    /// If communication fails.
    fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Sends `messages[r]` to rank `r`, and returns what each rank sent here, in rank order.
    ///
    /// # Errors
    /// If communication fails.
    fn all_to_all(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>>;
}

/// The default communicator, of one rank.
#[derive(Clone, Copy, Debug, Default)]
pub struct SingleProcess;

impl Communicator for SingleProcess {
    fn part(&self) -> Part {
        Part::FULL
    }

    fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        Ok(vec![message.into()])
    }

    fn all_to_all(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        Ok(messages)
    }
}

/// Returns every rank's value, in rank order.
///
/// # Errors
/// On all ranks, the error of the lowest rank that failed.
pub fn gather<T: Serialize + DeserializeOwned>(
    comm: &dyn Communicator,
    local: Result<T>,
) -> Result<Vec<T>> {
    if comm.part().count() == 1 {
        return Ok(vec![local?]);
    }
    let messages = comm.all_gather(&wire::encode(&local)?)?;
    messages.iter().map(|message| wire::decode(message)?).collect()
}

/// Returns this rank's value if all ranks succeeded.
///
/// # Errors
/// On all ranks, the error of the lowest rank that failed.
pub fn agree_on_success<T>(comm: &dyn Communicator, local: Result<T>) -> Result<T> {
    match local {
        Ok(value) => gather(comm, Ok(())).map(|_| value),
        Err(error) => {
            Err(gather::<()>(comm, Err(error)).expect_err("this rank's error is among them"))
        }
    }
}

/// Runs `work` on rank 0 only, and returns its result on every rank.
///
/// # Errors
/// On all ranks, the error of `work`.
pub fn broadcast_from_root<T: Serialize + DeserializeOwned>(
    comm: &dyn Communicator,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let local = (comm.part().index() == 0).then(work).transpose();
    gather(comm, local)?
        .swap_remove(0)
        .ok_or_else(|| Error::Communication("rank 0 sent nothing".into()))
}

/// Runs `work` as `rank_count` workers on threads of this process, and returns their results in rank
/// order. It tests collective code without a launcher.
pub fn run_on_threads<R: Send>(
    rank_count: usize,
    work: impl Fn(&dyn Communicator) -> R + Sync,
) -> Vec<R> {
    let mut communicators: Vec<_> = Part::all(rank_count)
        .map(|part| ThreadCommunicator { part, senders: vec![], receivers: vec![] })
        .collect();
    for source in 0..rank_count {
        for target in 0..rank_count {
            let (sender, receiver) = mpsc::channel();
            communicators[source].senders.push(sender);
            communicators[target].receivers.push(receiver);
        }
    }
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = communicators
            .into_iter()
            .map(|communicator| scope.spawn(move || work(&communicator)))
            .collect();
        let outcomes = threads.into_iter().map(|thread| thread.join());
        outcomes
            .map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

struct ThreadCommunicator {
    part: Part,
    senders: Vec<Sender<Vec<u8>>>,
    receivers: Vec<Receiver<Vec<u8>>>,
}

impl Communicator for ThreadCommunicator {
    fn part(&self) -> Part {
        self.part
    }

    fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.all_to_all(vec![message.into(); self.part.count()])
    }

    fn all_to_all(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let create_disconnect_error =
            || Error::Communication("a rank returned before a collective call".into());
        for (sender, message) in self.senders.iter().zip(messages) {
            sender.send(message).map_err(|_| create_disconnect_error())?;
        }
        self.receivers
            .iter()
            .map(|receiver| receiver.recv().map_err(|_| create_disconnect_error()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_arrive_in_rank_order() {
        let gathered =
            run_on_threads(3, |comm| gather(comm, Ok(comm.part().index() * 10)).unwrap());
        assert_eq!(gathered, [[0, 10, 20]; 3]);
        assert_eq!(
            run_on_threads(3, |comm| broadcast_from_root(comm, || Ok(comm.part().index() + 7))
                .unwrap()),
            [7; 3]
        );
    }

    #[test]
    fn error_of_lowest_failed_rank_reaches_all_ranks() {
        let messages = run_on_threads(4, |comm| {
            let local = match comm.part().index() {
                rank @ (1 | 3) => Err(Error::data("bad").in_file("a.txt").at_line(rank as u64)),
                _ => Ok(()),
            };
            agree_on_success(comm, local).unwrap_err().to_string()
        });
        assert_eq!(messages, ["a.txt:1: bad"; 4]);
    }
}
