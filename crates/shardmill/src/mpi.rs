//! The system's MPI as a [`Communicator`].

use mpi::Threading;
use mpi::datatype::{Partition, PartitionMut};
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator as _, CommunicatorCollectives};

use crate::{Communicator, Error, Part, Result};

/// An MPI communicator.
pub struct Mpi {
    comm: SimpleCommunicator,
    /// Dropped last, which finalizes MPI.
    universe: Option<Universe>,
}

impl std::fmt::Debug for Mpi {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Mpi").field("rank", &self.part()).finish_non_exhaustive()
    }
}

impl Mpi {
    /// Initializes MPI, and finalizes it when dropped. The communicator has all ranks.
    ///
    /// # Errors
    /// A usage error if MPI has been initialized already.
    pub fn initialize() -> Result<Self> {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)
            .ok_or_else(|| Error::usage("MPI has been initialized already; use Mpi::from"))?;
        Ok(Self { comm: universe.world(), universe: Some(universe) })
    }
}

/// For a program that initializes MPI itself.
impl From<SimpleCommunicator> for Mpi {
    fn from(comm: SimpleCommunicator) -> Self {
        Self { comm, universe: None }
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        // Finalizing would wait for ranks that are waiting for this one.
        if std::thread::panicking() && self.universe.is_some() {
            self.comm.abort(101);
        }
    }
}

fn to_mpi_count(len: usize) -> Result<i32> {
    len.try_into().map_err(|_| Error::Communication(format!("{len} bytes exceed an MPI message")))
}

/// The offset of each message, and the sum of their lengths.
fn compute_offsets(lengths: &[i32]) -> Result<(Vec<i32>, usize)> {
    let mut starts = Vec::new();
    let mut total = 0;
    for &len in lengths {
        starts.push(to_mpi_count(total)?);
        total += len as usize;
    }
    Ok((starts, to_mpi_count(total)? as usize))
}

fn receive_messages(
    lengths: &[i32],
    run_collective: impl FnOnce(&mut PartitionMut<[u8], &[i32], &[i32]>),
) -> Result<Vec<Vec<u8>>> {
    let (starts, total) = compute_offsets(lengths)?;
    let mut bytes = vec![0; total];
    run_collective(&mut PartitionMut::new(&mut bytes[..], lengths, &starts[..]));
    Ok(starts
        .iter()
        .zip(lengths)
        .map(|(&start, &len)| bytes[start as usize..][..len as usize].into())
        .collect())
}

impl Communicator for Mpi {
    fn part(&self) -> Part {
        Part::new(self.comm.rank() as usize, self.comm.size() as usize)
            .expect("a rank is below the size")
    }

    fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut lengths = vec![0; self.part().count()];
        self.comm.all_gather_into(&to_mpi_count(message.len())?, &mut lengths[..]);
        receive_messages(&lengths, |incoming| self.comm.all_gather_varcount_into(message, incoming))
    }

    fn all_to_all(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let sent_lengths = messages
            .iter()
            .map(|message| to_mpi_count(message.len()))
            .collect::<Result<Vec<_>>>()?;
        let mut lengths = vec![0; sent_lengths.len()];
        self.comm.all_to_all_into(&sent_lengths[..], &mut lengths[..]);
        let bytes = messages.concat();
        let (starts, _) = compute_offsets(&sent_lengths)?;
        let outgoing = Partition::new(&bytes[..], &sent_lengths[..], &starts[..]);
        receive_messages(&lengths, |incoming| {
            self.comm.all_to_all_varcount_into(&outgoing, incoming)
        })
    }
}
