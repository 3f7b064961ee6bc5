//! Reads attributes leniently: a missing or unreadable attribute is `None`.

use hdf5_metno::Location;
use hdf5_metno::types::{FixedAscii, FixedUnicode, VarLenAscii, VarLenUnicode};

/// A numeric attribute of any type, scalar or array.
pub fn read_numbers(object: &Location, name: &str) -> Option<Vec<f64>> {
    object.attr(name).ok()?.read_raw().ok()
}

/// The first value of the first of these attributes that exists.
pub fn read_number(object: &Location, names: &[&str]) -> Option<f64> {
    names.iter().find_map(|name| read_numbers(object, name)?.first().copied())
}

/// A text attribute, in any of HDF5's four string types.
pub fn read_string(object: &Location, name: &str) -> Option<String> {
    let attribute = object.attr(name).ok()?;
    macro_rules! read_as {
        ($($string:ty),*) => {
            None$(.or_else(|| {
                let strings = attribute.read_raw::<$string>().ok()?;
                Some(String::from_utf8_lossy(strings.first()?.as_bytes()).into_owned())
            }))*
        };
    }
    read_as!(FixedAscii<256>, FixedUnicode<256>, VarLenAscii, VarLenUnicode)
}
