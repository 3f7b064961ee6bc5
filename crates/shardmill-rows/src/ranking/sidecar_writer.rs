//! Writes query sizes and initial scores, which no text format has a column for.

use shardmill_core::{Buffer, Error, Result};
use shardmill_io::{CompressedOutput, Location, PendingRenames};
use shardmill_text::number::{write_float, write_integer};

use crate::rows::Rows;
use crate::sidecar_paths::{
    GROUP_SUFFIXES, MARGIN_SUFFIXES, SidecarFinder, WEIGHT_SUFFIXES, get_sidecar_output,
};

/// About a megabyte of text.
const NUMBERS_PER_CHUNK: usize = 1 << 16;

/// The sidecars of one data file, each created when rows first need it.
#[derive(Debug, Default)]
pub struct SidecarWriter {
    groups: Option<CompressedOutput>,
    margins: Option<CompressedOutput>,
}

/// The query sizes, unless the qids in the data file imply them.
fn get_sidecar_groups(rows: &Rows) -> Option<&Buffer<i64>> {
    rows.group.as_ref().filter(|_| rows.qid.is_none())
}

impl SidecarWriter {
    pub fn write(&mut self, data: &Location, rows: &Rows) -> Result<()> {
        if let Some(sizes) = get_sidecar_groups(rows) {
            let output = get_or_create(&mut self.groups, data, GROUP_SUFFIXES[0])?;
            output.write_chunks(sizes.chunks(NUMBERS_PER_CHUNK), |sizes, text| {
                for &size in sizes {
                    write_integer(text, size);
                    text.push(b'\n');
                }
                Ok(())
            })?;
        }
        if let Some(margins) = &rows.base_margin {
            let output = get_or_create(&mut self.margins, data, MARGIN_SUFFIXES[0])?;
            let values = margins.values();
            let column_count = margins.shape().1;
            output.write_chunks((0..values.len()).step_by(NUMBERS_PER_CHUNK), |start, text| {
                for index in start..values.len().min(start + NUMBERS_PER_CHUNK) {
                    write_float(text, values.at(index));
                    text.push(if (index + 1) % column_count == 0 { b'\n' } else { b'\t' });
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    pub fn prepare_commit(self) -> Result<PendingRenames> {
        let mut outputs = [self.groups, self.margins].into_iter().flatten();
        outputs.try_fold(PendingRenames::default(), |pending, output| {
            Ok(pending.chain(output.prepare_commit()?))
        })
    }
}

fn get_or_create<'a>(
    output: &'a mut Option<CompressedOutput>,
    data: &Location,
    suffix: &str,
) -> Result<&'a mut CompressedOutput> {
    match output {
        Some(output) => Ok(output),
        None if data.is_output_stream() => Err(Error::usage(format!(
            "these rows need a .{suffix} sidecar, so the target must be a file"
        ))),
        None => Ok(output.insert(CompressedOutput::create(get_sidecar_output(data, suffix))?)),
    }
}

/// Rejects a target with a sidecar that writing `rows` would not replace: it would be read as part
/// of the new rows, and may be the user's only copy.
pub fn ensure_no_stale_sidecars(data: &Location, rows: Option<&Rows>) -> Result<()> {
    let kinds = [
        (GROUP_SUFFIXES, rows.and_then(get_sidecar_groups).is_some()),
        (WEIGHT_SUFFIXES, false),
        (MARGIN_SUFFIXES, rows.is_some_and(|rows| rows.base_margin.is_some())),
    ];
    let finder = SidecarFinder::new(data);
    let mut kept = kinds.into_iter().filter(|&(_, is_rewritten)| !is_rewritten);
    match kept.find_map(|(suffixes, _)| finder.find(suffixes)) {
        None => Ok(()),
        Some(stale) => Err(Error::usage(format!(
            "{stale:?} would be read as part of the new rows; remove it first, or choose another target"
        ))),
    }
}
