//! The local file system as a store.

mod access;
mod file_system;
mod pipe;
mod staging;

pub use file_system::LocalStore;
pub use pipe::Pipe;
