//! Scalar tokenizing, for labels, inference and error messages.

#[inline(always)]
pub fn is_whitespace(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

#[inline(always)]
pub fn skip_whitespace(text: &[u8], mut offset: usize) -> usize {
    while is_whitespace(text[offset]) {
        offset += 1;
    }
    offset
}

/// The token that starts at `offset`.
#[inline(always)]
pub fn get_token(text: &[u8], offset: usize) -> &[u8] {
    let rest = &text[offset..];
    let length = rest.iter().position(|&byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r' | b'#'));
    &rest[..length.unwrap_or(rest.len())]
}

#[inline]
pub fn split_at_colon(token: &[u8]) -> (&[u8], Option<&[u8]>) {
    match token.iter().position(|&byte| byte == b':') {
        Some(colon) => (&token[..colon], Some(&token[colon + 1..])),
        None => (token, None),
    }
}

/// The tokens of a line, up to any comment.
pub fn split_tokens(line: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let data = line.split(|&byte| byte == b'#').next().unwrap_or_default();
    data.split(|&byte| is_whitespace(byte)).filter(|token| !token.is_empty())
}
