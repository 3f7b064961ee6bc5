//! How the process was started: alone, or as one of a launcher's ranks.

use std::cell::{Cell, OnceCell};
use std::time::Duration;
use std::{env, thread};

use shardmill::comm::SingleProcess;
use shardmill::{Communicator, Error, Part, Result};

/// Each launcher's environment variables for a process's rank and the number of ranks. Slurm comes
/// last, since `mpirun` may run inside one of its steps. `SLURM_NTASKS` is not used, since a batch
/// script has it too.
const RANK_VARIABLES: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

type Connect = Box<dyn Fn() -> Result<Box<dyn Communicator>>>;

/// The process's rank, and how the host program connects to MPI.
pub struct Launch {
    connect: Connect,
    launched: Part,
    is_collective: Cell<bool>,
    world: OnceCell<Box<dyn Communicator>>,
}

/// Uses the system's MPI if the `mpi` feature is on.
impl Default for Launch {
    fn default() -> Self {
        #[cfg(feature = "mpi")]
        return Self::new(|| Ok(Box::new(shardmill::mpi::Mpi::initialize()?)));
        #[cfg(not(feature = "mpi"))]
        Self::new(|| {
            Err(Error::usage(
                "this build has no MPI: build it with `--features mpi`, or use the command that \
                 `pip install 'shardmill[mpi]'` gives",
            ))
        })
    }
}

impl Launch {
    /// `connect` gives all ranks' communicator. It is called only if a launcher started several
    /// processes for a command that they share.
    pub fn new(connect: impl Fn() -> Result<Box<dyn Communicator>> + 'static) -> Self {
        let parse_variable = |name| env::var(name).ok()?.parse().ok();
        let launched = RANK_VARIABLES.iter().find_map(|&(rank, size)| {
            Part::new(parse_variable(rank).unwrap_or(0), parse_variable(size)?).ok()
        });
        Self {
            connect: Box::new(connect),
            launched: launched.unwrap_or_default(),
            is_collective: Cell::new(false),
            world: OnceCell::new(),
        }
    }

    /// Declares that all ranks do one job, so that only rank 0 reports on it.
    pub(super) fn mark_collective(&self) {
        self.is_collective.set(true);
    }

    /// The launcher's rank for this process, and how many it started.
    pub(super) fn launched(&self) -> Part {
        self.launched
    }

    /// Whether this process shows progress and messages.
    pub(super) fn is_reporter(&self) -> bool {
        !self.is_collective.get() || self.launched.index() == 0
    }

    /// The communicator of all processes that the launcher started.
    #[cfg_attr(not(feature = "hdf5"), expect(dead_code, reason = "only snapshots are shared"))]
    pub(super) fn connect_world(&self) -> Result<&dyn Communicator> {
        let process_count = self.launched().count();
        if process_count == 1 {
            return Ok(&SingleProcess);
        }
        let world = (self.connect)().map_err(|error| {
            Error::usage(format!(
                "started as {process_count} processes, which need MPI, but {error}"
            ))
        })?;
        let world = self.world.get_or_init(|| world);
        match world.part().count() {
            size if size == process_count => Ok(&**world),
            size => Err(Error::usage(format!(
                "the launcher started {process_count} processes, but MPI sees {size}: use the mpirun \
                 of the MPI library in use, or give srun the right --mpi option"
            ))),
        }
    }

    /// Call this after a failure. A launcher kills all ranks once one has exited with an error, so
    /// the others must not exit before the reporter has printed the message.
    pub(super) fn wait_for_reporter(&self) {
        // Finalizing MPI is collective, so it provides the wait if all ranks are connected.
        let is_connected =
            self.world.get().is_some_and(|world| world.part().count() == self.launched.count());
        if !self.is_reporter() && !is_connected {
            thread::sleep(Duration::from_secs(1));
        }
    }
}
