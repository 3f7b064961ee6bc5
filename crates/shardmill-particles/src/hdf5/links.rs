//! Datasets that are stored in other files. libhdf5 silently returns zeros for data that is missing
//! there, so these files are checked here.

use std::path::{Path, PathBuf};

use hdf5_metno::dataset::Layout;
use hdf5_metno::sync::sync;
use hdf5_metno::{Dataset, h5check};
use hdf5_metno_sys::h5p::{H5Pget_virtual_count, H5Pget_virtual_dsetname, H5Pget_virtual_filename};
use shardmill_core::{Error, Result};
use shardmill_io::{FileMeta, Location};

use super::file::{Hdf5ResultExt, open_file};

/// Lists the files other than `owner` that store `dataset`, through an external link, a virtual
/// dataset or external storage. Fails if one is missing or does not contain the data.
pub fn list_linked_files(dataset: &Dataset, owner: &FileMeta) -> Result<Vec<FileMeta>> {
    let path = owner.path();
    let containing_path = PathBuf::from(dataset.filename());
    let mut files = Vec::new();
    if containing_path != owner.absolute() {
        files.push(FileMeta::query(&containing_path)?);
    }
    for (source, dataset_name) in list_virtual_sources(dataset, &containing_path)? {
        let meta = query_required_file(&source, path)?;
        if !open_file(&meta)?.link_exists(&dataset_name) {
            return Err(
                Error::data(format!("the file has no dataset {dataset_name:?}")).in_file(source)
            );
        }
        files.push(meta);
    }
    let mut remaining_bytes =
        dataset.size() as u64 * dataset.dtype().or_data_error(path)?.size() as u64;
    for external in
        dataset.dcpl().and_then(|properties| properties.get_external()).or_data_error(path)?
    {
        // A size of 0 means all remaining bytes.
        let len = if external.size == 0 {
            remaining_bytes
        } else {
            remaining_bytes.min(external.size as u64)
        };
        if len > 0 {
            let meta = query_required_file(Path::new(&external.name), path)?;
            if meta.size().saturating_sub(external.offset as u64) < len {
                let message = format!(
                    "the file is truncated: {path:?} expects {len} bytes of external storage in it"
                );
                return Err(Error::data(message).in_file(meta.path()).at_offset(meta.size()));
            }
            files.push(meta);
        }
        remaining_bytes -= len;
    }
    Ok(files)
}

/// Lists the source files and dataset names of a virtual dataset in `file`. Returns an empty list
/// for other layouts.
pub fn list_virtual_sources(dataset: &Dataset, file: &Path) -> Result<Vec<(PathBuf, String)>> {
    if dataset.layout() != Layout::Virtual {
        return Ok(Vec::new());
    }
    let mappings = sync(|| read_virtual_mappings(dataset)).or_data_error(file)?;
    // Sources are relative to the real file, not to a symlink to it.
    let real_path = Location::new(file).resolve_link();
    let directory = real_path.as_path().parent().unwrap_or(Path::new(""));
    let resolve_source = |name: &str| match (directory.join(name), Path::new(name).file_name()) {
        _ if name == "." => file.into(),
        (path, Some(file_name))
            if Path::new(name).is_absolute() && !Location::new(&path).exists() =>
        {
            directory.join(file_name)
        }
        (path, _) => path,
    };
    Ok(mappings
        .into_iter()
        .map(|[source, dataset_name]| (resolve_source(&source), dataset_name))
        .collect())
}

/// Returns `[file name, dataset name]` pairs. hdf5-metno's own accessor fails on the selections
/// that SWIFT and h5py write. The caller must hold libhdf5's lock.
fn read_virtual_mappings(dataset: &Dataset) -> hdf5_metno::Result<Vec<[String; 2]>> {
    let properties = dataset.dcpl()?;
    let mut count = 0;
    // SAFETY: `properties` keeps the id alive, and `count` is valid for one write.
    h5check(unsafe { H5Pget_virtual_count(properties.id(), &mut count) })?;
    let mut mappings = Vec::new();
    for index in 0..count {
        let [source, dataset_name] =
            [H5Pget_virtual_filename, H5Pget_virtual_dsetname].map(|get_name| {
                let mut name = [0_u8; 4096];
                // SAFETY: libhdf5 writes at most `name.len()` bytes.
                let len = unsafe {
                    get_name(properties.id(), index, name.as_mut_ptr().cast(), name.len())
                };
                let len = (h5check(len)? as usize).min(name.len() - 1);
                Ok::<_, hdf5_metno::Error>(String::from_utf8_lossy(&name[..len]).into_owned())
            });
        mappings.push([source?, dataset_name?]);
    }
    Ok(mappings)
}

/// Returns the metadata of a file that `owner` refers to.
pub fn query_required_file(path: &Path, owner: &Path) -> Result<FileMeta> {
    FileMeta::query(path).map_err(|error| match error {
        Error::Io { source, .. } if source.kind() == std::io::ErrorKind::NotFound => {
            let message = format!("the file is missing, and {owner:?} requires it");
            Error::io(path, std::io::Error::new(source.kind(), message))
        }
        other => other,
    })
}
