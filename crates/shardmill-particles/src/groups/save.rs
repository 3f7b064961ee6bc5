//! Writes a catalog as one HDF5 file, with Gadget-4's dataset names and unit conventions.

use std::io;
use std::path::Path;

use hdf5_metno::{Dataset, File, H5Type, Location};
use shardmill_core::{Array, Communicator, Element, Error, Result, comm, job};
use shardmill_io::OutputFile;

use super::attach::AttachRule;
use super::catalog::Groups;

/// Files without this attribute are version 1. If the snapshot was GIZMO's, their `UnitLength_in_cm`
/// and `UnitMass_in_g` are too large by a factor of 1/h.
const FORMAT_VERSION: i32 = 2;

/// The approximate number of member ids that are merged and written at a time.
const ID_BATCH_LEN: usize = 1 << 17;

type Hdf5Result<T = ()> = hdf5_metno::Result<T>;

/// libhdf5 exposes the `errno` of a failed write, such as `ENOSPC`, only in its message text.
fn to_io_error(error: &hdf5_metno::Error) -> io::Error {
    let message = error.to_string();
    let code = || message.split_once("errno = ")?.1.split(',').next()?.parse().ok();
    code().map_or_else(
        || io::Error::other(format!("cannot write HDF5: {message}")),
        io::Error::from_raw_os_error,
    )
}

fn write_scalar_attribute<T: H5Type>(object: &Location, name: &str, value: T) -> Hdf5Result {
    object.new_attr::<T>().create(name)?.write_scalar(&value)
}

fn write_optional_attributes(object: &Location, values: &[(&str, Option<f64>)]) -> Hdf5Result {
    values
        .iter()
        .filter_map(|&(name, value)| Some((name, value?)))
        .try_for_each(|(name, value)| write_scalar_attribute(object, name, value))
}

fn write_array_attribute<T: H5Type>(object: &Location, name: &str, values: &[T]) -> Hdf5Result {
    object.new_attr::<T>().shape(values.len()).create(name)?.write_raw(values)
}

fn write_dataset<T: H5Type + Element>(
    file: &File,
    name: &str,
    array: &Array,
) -> Hdf5Result<Dataset> {
    let dataset =
        file.new_dataset::<T>().obj_track_times(false).shape(array.shape()).create(name)?;
    dataset.write_raw(&array.values::<T>().expect("`T` is the array's element type")[..])?;
    Ok(dataset)
}

impl Groups {
    /// Writes the catalog atomically, with the member ids if they were kept. It is collective: rank
    /// 0 writes, and receives the ids in batches.
    ///
    /// # Errors
    ///
    /// Fails if `path` is a file of the snapshot or cannot be written, or the spill file cannot be
    /// read.
    pub fn save(&self, path: impl AsRef<Path>, comm: &dyn Communicator) -> Result<()> {
        let path = path.as_ref();
        let member_count: u64 = self.table.iter().map(|group| group.size).sum();
        let create_output = || {
            self.snapshot.ensure_not_snapshot_file(path)?;
            let mut output = OutputFile::create(path)?;
            let offset = self
                .write_tables(output.get_staging_path()?, member_count)
                .map_err(|error| Error::io(path, to_io_error(&error)))?;
            Ok((output, offset))
        };
        let mut target = comm::agree_on_success(
            comm,
            (comm.part().index() == 0).then(create_output).transpose(),
        )?;
        if let Some(members) = &self.members {
            job::begin_stage("writing", Some(member_count));
            // libhdf5 has allocated `IDs/ID` and closed the file, so the ids are written directly.
            members.stream_ids(ID_BATCH_LEN, comm, |ids| {
                let (output, offset) = target.as_mut().expect("only the first rank receives ids");
                output.write_at(*offset, bytemuck::cast_slice(ids))?;
                *offset += size_of_val(ids) as u64;
                Ok(())
            })?;
        }
        comm::agree_on_success(comm, target.map_or(Ok(()), |(output, _)| output.commit()))
    }

    /// Writes everything except the member ids, and returns the byte offset of `IDs/ID`.
    fn write_tables(&self, path: &Path, member_count: u64) -> Hdf5Result<u64> {
        // Timestamps are disabled, so that equal catalogs give identical files.
        let file = File::with_options()
            .with_fapl(|fapl| fapl.file_locking(false))
            .with_fcpl(|fcpl| fcpl.obj_track_times(false))
            .create(path)?;
        self.write_attributes(&file, member_count)?;
        file.create_group_builder().obj_track_times(false).create("Group")?;
        let columns = self.to_columns();
        write_dataset::<i64>(&file, "Group/GroupLen", &columns.sizes)?;
        write_dataset::<i64>(&file, "Group/GroupLenType", &columns.sizes_by_type)?;
        write_dataset::<f64>(&file, "Group/GroupMass", &columns.masses)?;
        write_dataset::<f64>(&file, "Group/GroupMassType", &columns.masses_by_type)?;
        write_dataset::<f64>(&file, "Group/GroupPos", &columns.centers)?;

        // Gadget-4's GroupVel is a times the peculiar velocity, unlike the velocities of any snapshot.
        let header = self.snapshot.header();
        let scale_factor =
            header.scale_factor.filter(|_| header.cosmological == Some(true)).unwrap_or(1.0);
        let factor = if self.snapshot.convention().is_swift() {
            scale_factor
        } else {
            scale_factor * scale_factor.sqrt()
        };
        let velocities = write_dataset::<f64>(
            &file,
            "Group/GroupVel",
            &self.collect_vectors(|group| group.velocity.map(|value| value * factor)),
        )?;
        write_scalar_attribute(&velocities, "a_scaling", -1.0)?;
        drop(velocities);

        let mut offset = 0;
        if self.members.is_some() {
            let starts = self
                .table
                .iter()
                .scan(0, |next, group| Some(std::mem::replace(next, *next + group.size as i64)));
            write_dataset::<i64>(
                &file,
                "Group/GroupMemberOffset",
                &starts.collect::<Vec<_>>().into(),
            )?;
            file.create_group_builder().obj_track_times(false).create("IDs")?;
            let ids = file.new_dataset::<u64>().obj_track_times(false).shape(member_count as usize);
            let ids =
                ids.alloc_time(Some(hdf5_metno::dataset::AllocTime::Early)).create("IDs/ID")?;
            offset = ids
                .offset()
                .or((member_count == 0).then_some(0))
                .ok_or("no storage was allocated for IDs/ID")?;
        }
        file.flush()?;
        file.close()?;
        Ok(offset)
    }

    fn write_attributes(&self, file: &File, member_count: u64) -> Hdf5Result {
        let header = self.snapshot.header();
        let header_group = file.create_group_builder().obj_track_times(false).create("Header")?;
        match header.box_size {
            [x, y, z] if x == y && y == z => write_scalar_attribute(&header_group, "BoxSize", x)?,
            sides => write_array_attribute(&header_group, "BoxSize", &sides)?,
        }
        for (name, count) in
            [("Ngroups", self.table.len() as u64), ("Nids", member_count), ("Nsubhalos", 0)]
        {
            write_scalar_attribute(&header_group, &format!("{name}_ThisFile"), count)?;
            write_scalar_attribute(&header_group, &format!("{name}_Total"), count)?;
        }
        write_scalar_attribute(&header_group, "NumFiles", 1_i32)?;
        write_scalar_attribute(&header_group, "ShardmillFormatVersion", FORMAT_VERSION)?;
        let time =
            if header.cosmological == Some(true) { header.scale_factor } else { header.time };
        write_optional_attributes(&header_group, &[("Time", time), ("Redshift", header.redshift)])?;

        let parameters = file.create_group_builder().obj_track_times(false).create("Parameters")?;
        let (linking, attached) = self.types().split_at(self.plan.linking_type_count);
        write_scalar_attribute(&parameters, "MinGroupSize", self.plan.min_size)?;
        write_array_attribute(&parameters, "LinkingTypes", linking)?;
        write_array_attribute(&parameters, "AttachedTypes", attached)?;
        write_scalar_attribute(
            &parameters,
            "UnitsIncludeHubbleParam",
            i32::from(header.units.include_h),
        )?;
        if !header.sample_fractions.is_empty() {
            write_array_attribute(&parameters, "SubSampleFractions", &header.sample_fractions)?;
        }
        let attach_length = match self.plan.attach_rule {
            AttachRule::Fixed(length) if !attached.is_empty() => Some(length),
            _ => None,
        };
        if let Some(cosmological) = header.cosmological {
            write_scalar_attribute(&parameters, "ComovingIntegrationOn", i32::from(cosmological))?;
        }
        write_optional_attributes(
            &parameters,
            &[
                ("LinkingLength", Some(self.linking_length())),
                ("LinkingLengthRatio", self.b),
                ("AttachLength", attach_length),
                ("HubbleParam", header.cosmology.h),
                ("Omega0", header.cosmology.omega_matter),
                ("OmegaBaryon", header.cosmology.omega_baryon),
                ("OmegaLambda", header.cosmology.omega_lambda),
                ("UnitLength_in_cm", header.units.length),
                ("UnitMass_in_g", header.units.mass),
                ("UnitVelocity_in_cm_per_s", header.units.velocity),
            ],
        )
    }
}
