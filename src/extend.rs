//! Appends a few values to a `Vec` without a call.

/// Appends the first `len` of `values`.
///
/// Writing them all takes no branch on `len`. `extend_from_slice` and `truncate` do the same, but in
/// large functions the compiler leaves them a call of `memcpy`, which was a seventh of filling.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn extend_by<T: Copy, const N: usize>(out: &mut Vec<T>, values: [T; N], len: usize) {
    out.reserve(N);
    let end = out.len() + len.min(N);
    // SAFETY: there is room for `N` more values, so the write is inside the allocation, and it
    // initialises all that lie between the old length and `end`.
    unsafe {
        out.as_mut_ptr()
            .add(out.len())
            .cast::<[T; N]>()
            .write(values);
        out.set_len(end);
    }
}

/// Appends the first `len` of `bytes`, which may go on after those.
#[inline(always)]
pub(crate) fn extend_by_start(out: &mut Vec<u8>, bytes: &[u8], len: usize) {
    match bytes.first_chunk::<32>() {
        Some(&window) if len <= window.len() => extend_by(out, window, len),
        _ => out.extend_from_slice(&bytes[..len]),
    }
}
