//! Decodes every member of a gzip file.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

/// Unlike flate2's multi-member decoder, this checks BGZF's end-of-file marker and accepts zero
/// padding after a member, as `gzip` does.
pub struct GzipDecoder<R> {
    /// `None` after the last member.
    member: Option<GzDecoder<R>>,
    is_member_empty: bool,
}

impl<R: BufRead> GzipDecoder<R> {
    pub fn new(input: R) -> Self {
        Self { member: Some(GzDecoder::new(input)), is_member_empty: true }
    }

    fn start_next_member(&mut self) -> io::Result<()> {
        let Some(finished) = self.member.take() else { return Ok(()) };
        let extra_field = finished.header().and_then(|header| header.extra());
        let is_bgzf = extra_field.is_some_and(|field| field.starts_with(b"BC\x02\x00"));
        let mut input = finished.into_inner();
        while let [0, ..] = input.fill_buf()? {
            let padding = input.fill_buf()?.iter().take_while(|&&byte| byte == 0).count();
            input.consume(padding);
        }
        if !input.fill_buf()?.is_empty() {
            *self = Self::new(input);
        } else if is_bgzf && !self.is_member_empty {
            // BGZF members end anywhere in a line, so only its last, empty member marks the end.
            return Err(io::Error::other("BGZF's end-of-file block is missing"));
        }
        Ok(())
    }
}

impl<R: BufRead> Read for GzipDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.member.as_mut().filter(|_| !buffer.is_empty()) {
            let length = member.read(buffer)?;
            if length > 0 {
                self.is_member_empty = false;
                return Ok(length);
            }
            self.start_next_member()?;
        }
        Ok(0)
    }
}
