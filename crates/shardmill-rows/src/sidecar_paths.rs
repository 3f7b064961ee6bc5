//! Finds the files that are named after a data file and describe it, such as `train.txt.weight`.

use std::ffi::OsString;
use std::path::Path;

use shardmill_core::Result;
use shardmill_io::{Compression, Location, is_input};

/// XGBoost's suffix first, then LightGBM's.
pub const GROUP_SUFFIXES: &[&str] = &["group", "query"];
pub const WEIGHT_SUFFIXES: &[&str] = &["weight"];
pub const MARGIN_SUFFIXES: &[&str] = &["base_margin", "init"];
pub const SYSTEMDS_SUFFIX: &str = "mtd";
/// LightGBM's positions, which are not read.
const POSITION_SUFFIX: &str = "position";

/// Finds the sidecars of one data file.
pub struct SidecarFinder(Vec<Location>);

impl SidecarFinder {
    /// The data file may have been compressed after its sidecars were written. For a symbolic link,
    /// the sidecars of its target come first. Those of the link itself serve stores such as
    /// git-annex, in which a data file and its sidecar are both links to renamed files.
    pub fn new(data: &Location) -> Self {
        let target = data.resolve_link();
        let link = (target != *data).then(|| data.clone());
        let stems = [target].into_iter().chain(link).flat_map(|file| {
            let path = file.as_path();
            let uncompressed = Compression::from_suffix(path).map(|_| path.with_extension(""));
            [file.clone()].into_iter().chain(uncompressed.map(Location::new))
        });
        Self(stems.collect())
    }

    /// The first existing sidecar with one of `suffixes`.
    pub fn find(&self, suffixes: &[&str]) -> Option<Location> {
        let mut candidates = self
            .0
            .iter()
            .flat_map(|stem| suffixes.iter().map(move |suffix| stem.with_added_extension(suffix)));
        candidates.find(Location::is_file)
    }
}

/// Where to write a sidecar of `data`: next to the link's target, if `data` is a symbolic link.
pub fn get_sidecar_output(data: &Location, suffix: &str) -> Location {
    data.resolve_link().with_added_extension(suffix)
}

/// Whether `path` has a sidecar's suffix, and the data file that it is named after exists.
pub fn is_sidecar(path: impl AsRef<Path>) -> bool {
    let path = path.as_ref();
    let suffix = path.extension().and_then(|suffix| suffix.to_str()).unwrap_or_default();
    let known =
        [GROUP_SUFFIXES, WEIGHT_SUFFIXES, MARGIN_SUFFIXES, &[SYSTEMDS_SUFFIX, POSITION_SUFFIX]];
    known.iter().any(|suffixes| suffixes.contains(&suffix)) && {
        let data = Location::new(path.with_extension(""));
        let is_compressed = |suffix| data.with_added_extension(suffix).exists();
        data.exists() || ["gz", "bz2", "zst", "xz"].into_iter().any(is_compressed)
    }
}

/// Removes what described the file that `data` has replaced: Hadoop's checksums, which would make
/// SystemDS reject it, and SystemDS's `.mtd` file unless that `was_rewritten`.
pub fn remove_stale_metadata(data: &Location, was_rewritten: bool) -> Result<()> {
    let get_checksum_location = |file: &Location| {
        let mut name = OsString::from(".");
        name.extend([file.as_path().file_name().unwrap_or_default(), ".crc".as_ref()]);
        Location::new(file.as_path().with_file_name(name))
    };
    if data.is_output_stream() && !data.is_directory() {
        return Ok(());
    }
    let target = data.resolve_link();
    let new_metadata = target.with_added_extension(SYSTEMDS_SUFFIX);
    for file in [&target].into_iter().chain((target != *data).then_some(data)) {
        let metadata = file.with_added_extension(SYSTEMDS_SUFFIX);
        get_checksum_location(file).remove_file()?;
        get_checksum_location(&metadata).remove_file()?;
        if !(was_rewritten && is_input(&metadata, [&new_metadata])) {
            metadata.remove_file()?;
        }
    }
    Ok(())
}
