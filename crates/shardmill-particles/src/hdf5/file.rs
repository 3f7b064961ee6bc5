//! Opens HDF5 files.

use std::path::Path;

use hdf5_metno::File;
use shardmill_core::{Error, Result};
use shardmill_io::detect::has_hdf5_signature;
use shardmill_io::{FileMeta, InputFile};

/// Converts a libhdf5 error to a data error in the file at `path`.
pub trait Hdf5ResultExt<T> {
    fn or_data_error(self, path: &Path) -> Result<T>;
}

impl<T> Hdf5ResultExt<T> for hdf5_metno::Result<T> {
    fn or_data_error(self, path: &Path) -> Result<T> {
        self.map_err(|error| {
            Error::data(format!("libhdf5 cannot read the file: {:?}", error.to_string()))
                .in_file(path)
        })
    }
}

/// Opens a file without HDF5's file lock, which many cluster file systems do not support.
pub fn open_file(meta: &FileMeta) -> Result<File> {
    Ok(open_with_input(meta)?.1)
}

/// Like [`open_file`], but also returns the file for direct reads.
pub fn open_with_input(meta: &FileMeta) -> Result<(InputFile, File)> {
    let input = meta.open()?;
    if !has_hdf5_signature(&input)? {
        return Err(Error::data("not an HDF5 file: the signature is missing").in_file(meta.path()));
    }
    let file =
        File::with_options().with_fapl(|fapl| fapl.file_locking(false)).open(meta.absolute());
    // libhdf5 opened the path separately, so check that the file was not replaced in between.
    meta.ensure_unchanged()?;
    Ok((input, file.or_data_error(meta.path())?))
}
