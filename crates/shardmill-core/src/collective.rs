//! Exchanges of any size, built from messages that MPI's 32-bit counts can describe.
//!
//! Each function takes this rank's `Result`, so that an error on one rank is returned on all.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Communicator, Error, Part, Result, comm, wire};

/// No rank sends or receives more than this in one call.
const MAX_CALL_BYTES: usize = if cfg!(test) { 64 } else { 1 << 30 };

/// Agrees on success, then calls `transfer_round` once for each slice of the longest message of any
/// rank.
fn transfer_in_rounds<T>(
    comm: &dyn Communicator,
    local: Result<T>,
    get_max_length: impl Fn(&T) -> usize,
    transfer_round: impl Fn(&T, &dyn Fn(&[u8]) -> &[u8]) -> Result<Vec<Vec<u8>>>,
) -> Result<Vec<Vec<u8>>> {
    let mut payload = None;
    let lengths = comm::gather(comm, local.map(|local| get_max_length(payload.insert(local))))?;
    let local = payload.expect("every rank succeeded");
    let step = (MAX_CALL_BYTES / lengths.len()).max(1);
    let mut received = vec![Vec::new(); lengths.len()];
    for start in (0..lengths.into_iter().max().unwrap_or(0)).step_by(step) {
        let slices = transfer_round(&local, &|bytes| {
            &bytes[start.min(bytes.len())..(start + step).min(bytes.len())]
        })?;
        for (message, slice) in received.iter_mut().zip(slices) {
            if start == 0 { *message = slice } else { message.extend(slice) }
        }
    }
    Ok(received)
}

/// Sends `messages[r]` to rank `r`, and returns what each rank sent here.
///
/// # Errors
/// On all ranks, the error of the lowest rank that failed.
pub fn exchange_bytes(
    comm: &dyn Communicator,
    messages: Result<Vec<Vec<u8>>>,
) -> Result<Vec<Vec<u8>>> {
    // The message to this rank itself bypasses the communicator.
    let (rank, mut messages) = (comm.part().index(), messages);
    let local = messages.as_mut().map(|all| std::mem::take(&mut all[rank])).unwrap_or_default();
    let get_max_length = |messages: &Vec<Vec<u8>>| messages.iter().map(Vec::len).max().unwrap_or(0);
    let mut received = transfer_in_rounds(comm, messages, get_max_length, |messages, slice| {
        comm.all_to_all(messages.iter().map(|message| slice(message).to_vec()).collect())
    })?;
    received[rank] = local;
    Ok(received)
}

/// [`exchange_bytes`] for values.
///
/// # Errors
/// On all ranks, the error of the lowest rank that failed.
pub fn exchange_values<T: Serialize + DeserializeOwned>(
    comm: &dyn Communicator,
    values: Result<Vec<T>>,
) -> Result<Vec<T>> {
    if comm.part().count() == 1 {
        return values;
    }
    let messages = values.and_then(|values| values.iter().map(wire::encode).collect());
    exchange_bytes(comm, messages)?.iter().map(|message| wire::decode(message)).collect()
}

/// Every rank's list, joined in rank order.
///
/// # Errors
/// On all ranks, the error of the lowest rank that failed.
pub fn gather_concatenated<T: Serialize + DeserializeOwned>(
    comm: &dyn Communicator,
    local: Result<Vec<T>>,
) -> Result<Vec<T>> {
    if comm.part().count() == 1 {
        return local;
    }
    let message = local.and_then(|local| wire::encode(&local));
    let mut all = Vec::new();
    for message in transfer_in_rounds(comm, message, Vec::len, |message, slice| {
        comm.all_gather(slice(message))
    })? {
        all.extend(wire::decode::<Vec<T>>(&message)?);
    }
    Ok(all)
}

/// Sums the ranks' counts element-wise. Each rank reduces one partition, so its traffic does not
/// grow with the number of ranks.
///
/// # Errors
/// On all ranks, the error of the lowest rank that failed.
pub fn sum_counts(comm: &dyn Communicator, local: Result<Vec<u64>>) -> Result<Vec<u64>> {
    let ranks = Part::all(comm.part().count());
    if ranks.len() == 1 {
        return local;
    }
    let partitions =
        local.map(|local| ranks.map(|rank| local[rank.indices(local.len())].to_vec()).collect());
    let total = exchange_values::<Vec<u64>>(comm, partitions)?.into_iter().reduce(
        |mut total, partition| {
            total.iter_mut().zip(partition).for_each(|(total, count)| *total += count);
            total
        },
    );
    gather_concatenated(comm, Ok(total.unwrap_or_default()))
}

/// Checks that all ranks pass the same `request`, a description of the call.
///
/// # Errors
/// On all ranks, a usage error that shows two differing requests.
pub fn ensure_same_request(comm: &dyn Communicator, request: String) -> Result<()> {
    let all = comm::gather(comm, Ok(request))?;
    match all.iter().position(|request| *request != all[0]) {
        None => Ok(()),
        Some(rank) => Err(Error::usage(format!(
            "all ranks must make the same call, but rank 0 has {} and rank {rank} has {}",
            all[0], all[rank]
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_larger_than_one_call_arrive_complete() {
        comm::run_on_threads(3, |comm| {
            let rank = comm.part().index();
            let message = |sender: usize, receiver: usize| {
                vec![(sender * 3 + receiver) as u8; 50 * sender + receiver]
            };
            let received =
                exchange_bytes(comm, Ok((0..3).map(|receiver| message(rank, receiver)).collect()));
            assert_eq!(received.unwrap(), [0, 1, 2].map(|sender| message(sender, rank)));
            let total = sum_counts(comm, Ok((0..100).map(|count| count << (30 + rank)).collect()));
            assert_eq!(total.unwrap(), (0..100).map(|count| (7 * count) << 30).collect::<Vec<_>>());
        });
    }
}
