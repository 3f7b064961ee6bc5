//! Fallible allocation, and advice to the kernel and the CPU about memory access.

use std::ops::Range;

use bytemuck::Zeroable;

use super::limit::{get_available, get_limit};
use crate::system::get_page_size;
use crate::{Error, Result, threads};

/// Below this size, neither the limit check nor `madvise` is worth a system call.
const LARGE_ALLOCATION_BYTES: usize = 4 << 20;
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Allocates `len` zeros. The pages of a large allocation are faulted in by the thread that first
/// writes them.
///
/// # Errors
/// [`Error::TooLarge`] if the memory is not available.
pub fn allocate_zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    ensure_fits::<T>(len)?;
    let values = bytemuck::allocation::try_zeroed_vec(len)
        .map_err(|()| create_allocation_error::<T>(len))?;
    advise_huge_pages(&values);
    Ok(values)
}

/// Applies `convert` to each value, on all threads, into a new vector.
///
/// # Errors
/// [`Error::TooLarge`] if the memory is not available.
pub fn map<A: Copy + Sync, B: Zeroable + Send>(
    values: &[A],
    convert: impl Fn(A) -> B + Sync,
) -> Result<Vec<B>> {
    let (mut converted, chunk_length) =
        (allocate_zeroed(values.len())?, HUGE_PAGE_BYTES / size_of::<B>());
    threads::for_each(
        converted.chunks_mut(chunk_length).zip(values.chunks(chunk_length)),
        |(outputs, inputs)| {
            outputs.iter_mut().zip(inputs).for_each(|(output, &input)| *output = convert(input));
            Ok(())
        },
    )?;
    Ok(converted)
}

/// An empty vector with capacity for `capacity` values.
///
/// # Errors
/// [`Error::TooLarge`] if the memory is not available.
pub fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, capacity).map(|()| values)
}

/// Reserves capacity for exactly `additional` more values.
///
/// # Errors
/// [`Error::TooLarge`] if the memory is not available.
pub fn reserve<T>(values: &mut Vec<T>, additional: usize) -> Result<()> {
    let len = values.len().saturating_add(additional);
    if len > values.capacity() {
        ensure_fits::<T>(len - values.capacity())?;
        values.try_reserve_exact(additional).map_err(|_| create_allocation_error::<T>(len))?;
        advise_huge_pages(values);
    }
    Ok(())
}

/// Appends `items`, of which there are at most `max_count`. A full vector grows by half.
///
/// # Errors
/// [`Error::TooLarge`] if the memory is not available.
pub fn append<T>(
    values: &mut Vec<T>,
    max_count: usize,
    items: impl IntoIterator<Item = T>,
) -> Result<()> {
    if values.len() + max_count > values.capacity() {
        reserve(values, max_count.max(values.len() / 2))?;
    }
    values.extend(items);
    Ok(())
}

/// Checks that `len` values fit in the available memory. It also guards work whose allocations
/// would abort on failure.
///
/// # Errors
/// [`Error::TooLarge`] if the memory is not available.
pub fn ensure_fits<T>(len: usize) -> Result<()> {
    match len.checked_mul(size_of::<T>()) {
        Some(bytes) if bytes < LARGE_ALLOCATION_BYTES || bytes <= get_available() => Ok(()),
        _ => Err(create_allocation_error::<T>(len)),
    }
}

fn create_allocation_error<T>(len: usize) -> Error {
    let (requested_gb, available_gb) =
        (len as f64 * size_of::<T>() as f64 / 1e9, get_available() as f64 / 1e9);
    Error::TooLarge(format!(
        "cannot allocate {requested_gb:.2} GB with {available_gb:.2} GB left of the memory limit of {:.1} GB; \
         work in parts or batches",
        get_limit() as f64 / 1e9
    ))
}

#[cfg(target_os = "linux")]
fn advise_huge_pages<T>(values: &Vec<T>) {
    let bytes = values.capacity() * size_of::<T>();
    if bytes >= LARGE_ALLOCATION_BYTES {
        // Cover the allocator's header and padding too: advice on part of a mapping splits it, and
        // growing the vector would then copy it instead of remapping it.
        let page_offset = values.as_ptr().addr() % get_page_size();
        let start = values.as_ptr().cast::<u8>().wrapping_sub(page_offset).cast_mut();
        // SAFETY: this advice changes no byte and no permission, whatever the range holds.
        unsafe { libc::madvise(start.cast(), page_offset + bytes + 16, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages<T>(_: &Vec<T>) {}

/// An address range that a vector is about to grow into.
///
/// Threads that append to one vector in order prefault its pages outside the ordered step, which is
/// then only a copy.
#[derive(Debug, Default)]
#[must_use]
pub struct PrefaultRange(Range<usize>);

impl PrefaultRange {
    /// The huge page after the one that the last `appended_count` values entered, if they entered one.
    pub fn after_append<T>(values: &Vec<T>, appended_count: usize) -> Self {
        let address = |index: usize| values.as_ptr().addr() + index * size_of::<T>();
        let next = address(values.len()).next_multiple_of(HUGE_PAGE_BYTES);
        let has_entered_page = address(values.len() - appended_count) + HUGE_PAGE_BYTES <= next;
        let is_allocated = next + HUGE_PAGE_BYTES <= address(values.capacity());
        Self(if has_entered_page && is_allocated { next..next + HUGE_PAGE_BYTES } else { 0..0 })
    }

    /// Prefaults the pages, where the kernel supports it.
    pub fn populate(self) {
        #[cfg(target_os = "linux")]
        if !self.0.is_empty() {
            let start = std::ptr::without_provenance_mut(self.0.start);
            // SAFETY: this advice changes no byte, so it is harmless even if the vector has moved.
            unsafe { libc::madvise(start, self.0.len(), libc::MADV_POPULATE_WRITE) };
        }
    }
}

/// Frees a vector and returns its pages to the kernel, which the allocator might not do.
pub fn release<T: Copy>(mut values: Vec<T>) {
    let page = get_page_size();
    let start = values.as_mut_ptr().cast::<u8>();
    let page_offset = start.align_offset(page);
    let page_count = (values.capacity() * size_of::<T>()).saturating_sub(page_offset) / page;
    if page_count > 0 {
        // SAFETY: the pages lie inside the allocation, whose values are never read again.
        unsafe {
            libc::madvise(start.add(page_offset).cast(), page_count * page, libc::MADV_DONTNEED)
        };
    }
}

/// Returns the freed memory that the allocator has retained to the kernel.
pub fn trim_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes no pointer, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Splits `values` into consecutive chunks of the given lengths, so that threads can fill them.
pub fn split_mut<T>(
    mut values: &mut [T],
    lengths: impl IntoIterator<Item = usize>,
) -> Vec<&mut [T]> {
    let split_chunk = |len| values.split_off_mut(..len).expect("the lengths exceed the slice");
    lengths.into_iter().map(split_chunk).collect()
}

/// Asks the CPU to start loading `values[index]`. Harmless past the end.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    let address = values.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register, flag or memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn oversized_allocation_is_rejected() {
        assert!(matches!(allocate_zeroed::<u64>(1 << 50), Err(Error::TooLarge(_))));
        assert!(matches!(allocate_zeroed::<u64>(usize::MAX), Err(Error::TooLarge(_))));
        assert!(matches!(reserve(&mut vec![0_u8], usize::MAX), Err(Error::TooLarge(_))));
    }

    #[test]
    fn growing_keeps_the_values() {
        let mut values = allocate_zeroed::<u32>(2 << 20).unwrap();
        values[12345] = 7;
        reserve(&mut values, 8 << 20).unwrap();
        assert_eq!(values.iter().sum::<u32>(), 7);
    }
}
