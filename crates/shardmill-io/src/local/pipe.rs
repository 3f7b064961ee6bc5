//! Pipes, devices and the standard streams. They are polled, so that a job can be cancelled while
//! the other end is idle.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use shardmill_core::{Error, Result, job, sanitize_for_terminal};

use crate::store::{PendingRename, SeekableUpload, Upload};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The output descriptor of this process that `path` stands for.
pub(crate) fn parse_output_descriptor(path: &Path) -> Option<RawFd> {
    match path.to_str()? {
        "-" | "/dev/stdout" => Some(1),
        "/dev/stderr" => Some(2),
        path => {
            let number = path.strip_prefix("/dev/fd/").or(path.strip_prefix("/proc/self/fd/"))?;
            number.parse().ok().filter(|&number| number >= 0)
        }
    }
}

/// A stream that is read or written sequentially.
#[derive(Debug)]
pub struct Pipe {
    file: File,
    /// The largest write that cannot block once `poll` reports the stream as writable.
    max_write_bytes: usize,
    is_terminal: bool,
}

impl Pipe {
    /// Opens `path`, or standard input for `-`.
    ///
    /// # Errors
    /// If `path` cannot be opened for reading.
    pub fn open(path: &Path) -> Result<Self> {
        let file = match path == Path::new("-") {
            true => io::stdin().as_fd().try_clone_to_owned().map(File::from),
            false => File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path),
        };
        file.and_then(Self::new).map_err(|error| Error::io(path, error))
    }

    /// Opens `path` for writing, or standard output for `-`. A named pipe waits for its reader.
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        if let Some(number) = parse_output_descriptor(path) {
            // Reopening a file that the shell has redirected would overwrite it from offset 0.
            // SAFETY: the descriptor is only duplicated, which fails with `EBADF` if it is not
            // open.
            return Self::new(
                unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned()?.into(),
            );
        }
        loop {
            match File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path) {
                Err(error)
                    if error.raw_os_error() == Some(libc::ENXIO)
                        && path.metadata()?.file_type().is_fifo() =>
                {
                    job::check_cancelled()?;
                    std::thread::sleep(POLL_INTERVAL);
                }
                file => return Self::new(file?),
            }
        }
    }

    fn new(file: File) -> io::Result<Self> {
        let max_write_bytes =
            if file.metadata()?.is_file() { usize::MAX } else { rustix::pipe::PIPE_BUF };
        Ok(Self { max_write_bytes, is_terminal: file.is_terminal(), file })
    }

    fn transfer_when_ready(
        &self,
        events: PollFlags,
        mut transfer: impl FnMut(&File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            job::check_cancelled()?;
            let timeout = Timespec::try_from(POLL_INTERVAL).ok();
            let outcome = poll(&mut [PollFd::new(&self.file, events)], timeout.as_ref());
            if outcome.is_ok_and(|ready_count| ready_count > 0) {
                match transfer(&self.file) {
                    Err(error)
                        if matches!(
                            error.kind(),
                            ErrorKind::WouldBlock | ErrorKind::Interrupted
                        ) => {}
                    outcome => return outcome,
                }
            }
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.transfer_when_ready(PollFlags::IN, |mut file| file.read(buffer))
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sanitized =
            self.is_terminal.then(|| sanitize_for_terminal(&String::from_utf8_lossy(bytes)));
        let mut rest = sanitized.as_ref().map_or(bytes, String::as_bytes);
        while !rest.is_empty() {
            let chunk = &rest[..rest.len().min(self.max_write_bytes)];
            rest =
                &rest[self.transfer_when_ready(PollFlags::OUT, |mut file| file.write(chunk))?..];
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Write::write(self, bytes)
    }

    fn as_seekable(&self) -> Option<&dyn SeekableUpload> {
        None
    }

    fn finish(self: Box<Self>) -> io::Result<Option<Box<dyn PendingRename>>> {
        Ok(None)
    }
}
