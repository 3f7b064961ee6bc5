//! Resolves a file, base name or directory to the list of a snapshot's files.
//!
//! A snapshot with several files names them `BASE.K.suffix`, for `K` from 0.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use shardmill_core::{Error, Hint, Result};
use shardmill_io::detect::has_hdf5_signature;
use shardmill_io::{FileMeta, InputFile, Location, ensure_not_input, is_input, listing};

use crate::hdf5::{self, File, Group};

const SUFFIXES: [&str; 3] = ["hdf5", "h5", "hdf"];

/// The parts of `BASE.K.suffix` that all files of a snapshot have in common.
#[derive(PartialEq)]
struct FileSeries<'a> {
    base: PathBuf,
    suffix: &'a OsStr,
}

impl<'a> FileSeries<'a> {
    fn parse(path: &'a Path) -> Option<Self> {
        let numbered = path.with_extension("");
        numbered.extension()?.to_str()?.parse::<u32>().ok()?;
        Some(Self { base: numbered.with_extension(""), suffix: path.extension()? })
    }

    fn get_file_path(&self, index: u64) -> PathBuf {
        self.base.with_added_extension(index.to_string()).with_added_extension(self.suffix)
    }

    /// `BASE.suffix`, where SWIFT writes the virtual file.
    fn get_virtual_path(&self) -> PathBuf {
        self.base.with_added_extension(self.suffix)
    }
}

/// Returns all files of the snapshot that `path` refers to, in order.
pub fn locate_files(path: &Path) -> Result<Vec<FileMeta>> {
    list_series_files(find_any_file(&Location::new(path))?, true)
}

/// Returns the file at `path`, regardless of the other files of its snapshot.
pub fn locate_single_file(path: &Path) -> Result<FileMeta> {
    if Location::new(path).is_directory() {
        return Err(Error::usage(format!(
            "single_file requires a file, but {path:?} is a directory"
        )));
    }
    let meta = FileMeta::query(path)?;
    open_header(&hdf5::open_file(&meta)?, path)?;
    Ok(meta)
}

pub fn is_hdf5(path: &Path) -> Result<bool> {
    match list_candidates(&Location::new(path))?.first() {
        Some(file) if file.is_file() => has_hdf5_signature(&InputFile::open(file)?),
        _ => Ok(false),
    }
}

/// Returns the canonical form of `path`, or its absolute form if it does not exist.
pub fn resolve_path(path: &Path) -> Location {
    let location = Location::new(path);
    location.canonicalize().or_else(|_| location.make_absolute()).unwrap_or(location)
}

/// Fails if `target` is one of `files` or `linked_files`, or another file of the same snapshot.
pub fn ensure_not_snapshot_file(
    target: &Path,
    files: &[FileMeta],
    linked_files: &[FileMeta],
    is_partial: bool,
) -> Result<()> {
    if !Location::new(target).is_file() {
        return Ok(());
    }
    ensure_not_input(target, files.iter().chain(linked_files).map(FileMeta::absolute))?;
    let first_file = files[0].absolute();
    let is_sibling = is_partial && is_same_series(first_file, target);
    // SWIFT's virtual file is never read, but it resolves to the files that are.
    let virtual_path = FileSeries::parse(first_file)
        .map(|series| series.get_virtual_path())
        .filter(|path| is_input(target, [path]));
    let target_files = locate_files(virtual_path.as_deref().unwrap_or(target)).unwrap_or_default();
    if is_sibling || is_input(first_file, target_files.iter().map(FileMeta::absolute)) {
        return Err(Error::usage(format!(
            "the output {target:?} is a file of the input snapshot; choose another path"
        )));
    }
    Ok(())
}

/// Whether the paths are `BASE.J.suffix` and `BASE.K.suffix` after resolving links.
fn is_same_series(first: &Path, second: &Path) -> bool {
    let [first, second] = [first, second].map(resolve_path);
    let series = FileSeries::parse(first.as_path());
    series.is_some() && series == FileSeries::parse(second.as_path())
}

/// Returns one file of each set of HDF5 files that `location` may refer to.
fn list_candidates(location: &Location) -> Result<Vec<Location>> {
    if location.is_directory() {
        return list_directory_candidates(location);
    }
    let extensions = SUFFIXES.iter().flat_map(|suffix| [format!("0.{suffix}"), suffix.to_string()]);
    // Finding file 1 lets the error name file 0 as missing.
    let extensions = extensions.chain(["1.hdf5".to_owned()]);
    let mut names = std::iter::once(location.clone())
        .chain(extensions.map(|extension| location.with_added_extension(extension)));
    Ok(Vec::from_iter(names.find(Location::exists)))
}

fn list_directory_candidates(directory: &Location) -> Result<Vec<Location>> {
    let mut files_by_base = BTreeMap::<PathBuf, Vec<Location>>::new();
    for entry in listing::list_all_entries(directory)? {
        let file = directory.join(&entry.name);
        let path = file.as_path();
        let is_hidden = entry.name.as_encoded_bytes().starts_with(b".");
        if !is_hidden && SUFFIXES.iter().any(|suffix| path.extension() == Some(suffix.as_ref())) {
            let base = FileSeries::parse(path)
                .map_or_else(|| path.with_extension(""), |series| series.base);
            files_by_base.entry(base).or_default().push(file);
        }
    }
    let mut candidates = Vec::new();
    for files in files_by_base.into_values() {
        // `z0.5.hdf5` and `z0.7.hdf5` look like one series, but may each be a snapshot.
        let header = hdf5::open_file(&FileMeta::query(&files[0])?)?.group("Header").ok();
        let declared_file_count =
            header.and_then(|header| hdf5::read_number(&header, &["NumFilesPerSnapshot"]));
        let numbered_count =
            files.iter().filter(|file| FileSeries::parse(file.as_path()).is_some()).count();
        let snapshot_count =
            if declared_file_count == Some(1.0) { numbered_count.max(1) } else { 1 };
        candidates.extend(files.into_iter().take(snapshot_count));
    }
    Ok(candidates)
}

/// Returns any one file of the snapshot that `location` refers to.
fn find_any_file(location: &Location) -> Result<FileMeta> {
    let candidates = list_candidates(location)?;
    if !location.is_directory() {
        return FileMeta::query(candidates.first().unwrap_or(location));
    }
    let mut snapshots = Vec::new();
    for file in candidates {
        if has_particles(&hdf5::open_file(&FileMeta::query(&file)?)?) {
            snapshots.push(file);
        }
    }
    match &snapshots[..] {
        [file] => FileMeta::query(file),
        [] => Err(Error::data("the directory contains no HDF5 snapshot").in_file(location)),
        [first, second, ..] => Err(Error::usage(format!(
            "{location:?} contains {} snapshots, such as {first:?} and {second:?}; pass the path of one",
            snapshots.len()
        ))),
    }
}

/// Returns all files of the snapshot that `meta` is a file of.
fn list_series_files(meta: FileMeta, follows_virtual: bool) -> Result<Vec<FileMeta>> {
    let path = meta.path();
    let file = hdf5::open_file(&meta)?;
    let header = open_header(&file, path)?;
    if follows_virtual
        && hdf5::read_number(&header, &["Virtual"]) == Some(1.0)
        && let Some(source) = find_virtual_source(&file, path)?
    {
        return list_series_files(hdf5::query_required_file(&source, path)?, false);
    }
    let file_count = hdf5::read_number(&header, &["NumFilesPerSnapshot"]).unwrap_or(1.0) as u64;
    if file_count <= 1 {
        return Ok(vec![meta]);
    }
    let Some(series) = FileSeries::parse(path) else {
        // Tools that merge a snapshot's files often leave NumFilesPerSnapshot unchanged.
        let local_counts = hdf5::read_numbers(&header, "NumPart_ThisFile");
        if local_counts.is_some() && local_counts == hdf5::read_numbers(&header, "NumPart_Total") {
            return Ok(vec![meta]);
        }
        let message = format!(
            "NumFilesPerSnapshot is {file_count}, but the other files cannot be found because the \
             name is not of the form BASE.K.hdf5"
        );
        return Err(Error::data(message).in_file(path).with_hint(make_single_file_hint()));
    };
    let query_file = |index| {
        hdf5::query_required_file(&series.get_file_path(index), path).map_err(add_single_file_hint)
    };
    let files = (0..file_count).map(query_file).collect::<Result<Vec<_>>>()?;
    if !files.iter().any(|file| file.absolute() == meta.absolute()) {
        let message = format!(
            "NumFilesPerSnapshot is {file_count}, so the index in the file name must be from 0 to {}",
            file_count - 1
        );
        return Err(Error::data(message).in_file(path));
    }
    Ok(files)
}

/// Returns a source file of SWIFT's virtual file. Reading the sources directly is faster, and
/// detects missing ones.
fn find_virtual_source(file: &File, path: &Path) -> Result<Option<PathBuf>> {
    for name in file.member_names().unwrap_or_default() {
        if let Ok(dataset) = file.dataset(&format!("{name}/Coordinates"))
            && let Some((source, _)) =
                hdf5::list_virtual_sources(&dataset, path)?.into_iter().next()
            && FileSeries::parse(&source).is_some()
        {
            return Ok(Some(source));
        }
    }
    Ok(None)
}

fn has_particles(file: &File) -> bool {
    let counts =
        file.group("Header").ok().and_then(|header| hdf5::read_numbers(&header, "NumPart_Total"));
    counts.is_some_and(|counts| counts.iter().any(|&count| count != 0.0))
        || file
            .member_names()
            .is_ok_and(|names| names.iter().any(|name| name.starts_with("PartType")))
}

/// Returns the `Header` group. Fails if the file is not a snapshot.
fn open_header(file: &File, path: &Path) -> Result<Group> {
    file.group("Header").ok().filter(|_| has_particles(file)).ok_or_else(|| {
        let message = match file.link_exists("Group") || file.link_exists("Groups") {
            true => "the file is a group catalog, not a snapshot; open it with h5py",
            false => "the file is not a snapshot: expected the groups Header and PartTypeN",
        };
        Error::data(message).in_file(path)
    })
}

fn make_single_file_hint() -> Hint {
    Hint::set("single_file", true).explain("to open only this file")
}

fn add_single_file_hint(error: Error) -> Error {
    match &error {
        Error::Io { source, .. } if source.kind() == io::ErrorKind::NotFound => {
            error.with_hint(make_single_file_hint())
        }
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use shardmill_io::MemoryStore;

    use super::*;

    #[test]
    fn test_base_name_resolves_to_first_existing_file() {
        let store = MemoryStore::new();
        for name in ["a.0.hdf5", "a.hdf5", "b.h5", "c.1.hdf5", "z0.5.0.hdf5"] {
            store.insert(name, "");
        }
        let root = Location::new(store.root());
        for (base, expected) in [
            ("a", Some("a.0.hdf5")),
            ("a.hdf5", Some("a.hdf5")),
            ("b", Some("b.h5")),
            ("c", Some("c.1.hdf5")),
            ("z0.5", Some("z0.5.0.hdf5")),
            ("d", None),
        ] {
            let expected = Vec::from_iter(expected.map(|name| root.join(name)));
            assert_eq!(list_candidates(&root.join(base)).unwrap(), expected, "{base}");
        }
    }

    #[test]
    fn test_signature_is_detected_after_user_block() {
        let store = MemoryStore::new();
        store.insert("snap.0.hdf5", [&[0; 512][..], b"\x89HDF\r\n\x1a\n"].concat());
        store.insert("text.hdf5", "not HDF5");
        assert!(is_hdf5(store.root().join("snap").as_path()).unwrap());
        assert!(!is_hdf5(store.root().join("text").as_path()).unwrap());
    }
}
