//! ISO 8601 dates and times as Unix seconds.

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, date};
use jiff::fmt::temporal::Pieces;

use super::fields::is_missing;

const UNIX_EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// Whether `text` is a missing number, or NumPy's missing timestamp.
#[inline]
pub fn is_missing_timestamp(text: &[u8]) -> bool {
    is_missing(text) || text == b"NaT"
}

/// Parses `YYYY-MM-DD`, with an optional time and UTC offset. A time without an offset is UTC.
pub fn parse_timestamp(text: &[u8]) -> Option<f64> {
    // ISO 8601 also allows `20210304`, which is a number here.
    let [_, _, _, _, b'-', _, _, b'-', ..] = text else { return None };
    let pieces = Pieces::parse(text).ok()?;
    let offset_seconds = match pieces.to_numeric_offset() {
        Some(offset) => offset.seconds(),
        None if pieces.time_zone_annotation().is_some() => return None,
        None => 0,
    };
    let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::MIN));
    let elapsed =
        local.duration_since(UNIX_EPOCH) - SignedDuration::from_secs(offset_seconds.into());
    Some(elapsed.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_dates_times_and_offsets() {
        for (text, expected) in [
            ("2021-03-06", Some(1_614_988_800.0)),
            ("2021-03-06 00:00:01.5", Some(1_614_988_801.5)),
            ("2021-03-06T01:00:00+01:00", Some(1_614_988_800.0)),
            ("1969-12-31T23:59:59Z", Some(-1.0)),
            ("9999-12-31", Some(253_402_214_400.0)),
            ("2021-02-30", None),
            ("20210306", None),
            ("2021-03-06T00:00[Europe/Oslo]", None),
        ] {
            assert_eq!(parse_timestamp(text.as_bytes()), expected, "{text}");
        }
    }
}
