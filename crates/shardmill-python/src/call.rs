//! The entry point for any call that can take time: it releases the GIL, handles Ctrl-C and
//! converts errors to exceptions.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Instant;

use pyo3::exceptions::{
    PyKeyboardInterrupt, PyMemoryError, PyOSError, PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;
use shardmill::hint::render_hints;
use shardmill::job::{self, Monitor};
use shardmill::{DataError, Error, Part, Position, Result};

use crate::hints::{PythonSyntax, SparkSyntax};

/// Taking the GIL can mean waiting 5 ms for another thread, so it is done rarely.
const POLL_INTERVAL_MS: u64 = 100;

struct SignalMonitor {
    caller: ThreadId,
    started: Instant,
    last_poll_ms: AtomicU64,
    raised: OnceLock<PyErr>,
}

impl Monitor for SignalMonitor {
    fn is_cancelled(&self) -> bool {
        if self.raised.get().is_none() && thread::current().id() == self.caller {
            let elapsed_ms = self.started.elapsed().as_millis() as u64;
            if elapsed_ms >= self.last_poll_ms.load(Ordering::Relaxed) + POLL_INTERVAL_MS {
                self.last_poll_ms.store(elapsed_ms, Ordering::Relaxed);
                if let Some(Err(error)) = Python::try_attach(|py| py.check_signals()) {
                    self.raised.get_or_init(|| error);
                }
            }
        }
        self.raised.get().is_some()
    }
}

/// Runs `work` without the GIL.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let monitor = Arc::new(SignalMonitor {
        caller: thread::current().id(),
        started: Instant::now(),
        last_poll_ms: AtomicU64::new(0),
        raised: OnceLock::new(),
    });
    let outcome = py.detach(|| job::run_with_monitor(monitor.clone(), work));
    match monitor.raised.get() {
        Some(error) => Err(error.clone_ref(py)),
        None => outcome.or_raise(),
    }
}

/// Converts the error of a call too short for [`detached`].
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| {
            Python::attach(|py| convert_error(py, error).unwrap_or_else(|error| error))
        })
    }
}

fn convert_error(py: Python<'_>, error: Error) -> PyResult<PyErr> {
    let message = error.render(&PythonSyntax);
    let spark_message = (!error.hints().is_empty()).then(|| error.render(&SparkSyntax));
    let exception = match error {
        Error::Data(details) => {
            let DataError { path, position, .. } = *details;
            let (line, offset) = match position {
                Some(Position::Line(line)) => (Some(line), None),
                Some(Position::Offset(offset)) => (None, Some(offset)),
                _ => (None, None),
            };
            let class = py.import("shardmill._errors")?.getattr("DataError")?;
            PyErr::from_value(class.call1((
                message,
                path.map(|path| path.into_os_string()),
                line,
                offset,
            ))?)
        }
        // `OSError` picks its subclass, such as `FileNotFoundError`, by the code.
        Error::Io { path, source, hints, .. } => {
            let not_found_code = (source.kind() == ErrorKind::NotFound).then_some(2);
            match source.raw_os_error().or(not_found_code) {
                Some(code) => {
                    let text = source.to_string().replace(&format!(" (os error {code})"), "")
                        + &render_hints(&hints, &PythonSyntax);
                    PyOSError::new_err((code, text, path.into_os_string()))
                }
                None => PyOSError::new_err(message),
            }
        }
        Error::Usage(_) => PyValueError::new_err(message),
        Error::TooLarge(_) => PyMemoryError::new_err(message),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        _ => PyRuntimeError::new_err(message),
    };
    if let Some(spark_message) = spark_message {
        // Spark's data source shows this message instead.
        exception.value(py).setattr("_spark_message", spark_message)?;
    }
    Ok(exception)
}

/// The argument `part=(k, n)`.
pub struct PartArgument(pub Part);

impl FromPyObject<'_, '_> for PartArgument {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let [index, count] = object.extract::<[usize; 2]>().map_err(|_| {
            PyValueError::new_err(format!("part must be (k, n) with 0 <= k < n, not {:?}", *object))
        })?;
        Part::new(index, count).map(Self).or_raise()
    }
}
