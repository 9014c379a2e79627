//! Splits PTX into words, strings and punctuation.

use memchr::memchr2;

use crate::bytes::until_nul;

/// The tokens of a text, without its comments, preprocessor lines and blanks.
#[derive(Clone)]
pub(super) struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
}

pub(super) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.')
}

/// The length of the word at the start of `text`. A number or target ends where a directive starts,
/// as in `.version 3.2.target sm_35.entry`.
fn word_len(text: &[u8]) -> usize {
    let ends_at_directive = matches!(
        text,
        [b'0'..=b'9', ..] | [b's', b'm', b'_', b'0'..=b'9', ..]
    );
    let is_end = |&at: &usize| match text[at..] {
        [b'.', b'a'..=b'z', ..] => ends_at_directive,
        _ => !is_word(text[at]),
    };
    (0..text.len()).find(is_end).unwrap_or(text.len())
}

/// The length of the comment, preprocessor line or string at the start of `text`, if there is one.
pub(super) fn free_text_len(text: &[u8]) -> Option<usize> {
    let end = match text {
        [b'/', b'/', ..] | [b'#', ..] => memchr2(b'\n', b'\r', text),
        [b'/', b'*', rest @ ..] => {
            (rest.windows(2).position(|pair| pair == b"*/")).map(|at| at + 4)
        }
        [b'"', rest @ ..] => memchr2(b'"', b'\n', rest).map(|at| at + 2),
        _ => return None,
    };
    Some(end.unwrap_or(text.len()))
}

/// The first brace, or the first byte that may start a comment or string.
fn find_in_block(text: &[u8]) -> Option<usize> {
    let is_wanted = |&byte: &u8| (byte == b'{') | (byte == b'}') | (byte == b'/') | (byte == b'"');
    // Without an early exit inside a chunk, the compiler tests all its bytes at once.
    let is_clear = |chunk: &&[u8; 32]| !chunk.iter().fold(false, |any, byte| any | is_wanted(byte));
    let clear = 32 * text.as_chunks().0.iter().take_while(is_clear).count();
    Some(clear + text[clear..].iter().position(is_wanted)?)
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        Self::without_nul(until_nul(text))
    }

    /// A lexer for a text that is known to have no NUL, which saves the search for one.
    pub(super) fn without_nul(text: &'a [u8]) -> Self {
        Self { text, at: 0 }
    }

    /// How many bytes have been read.
    pub(super) fn offset(&self) -> usize {
        self.at
    }

    /// Moves past the `}` that closes the `{` just read; `None` if the text ends first.
    pub(super) fn skip_block(&mut self) -> Option<()> {
        let mut depth = 1usize;
        while depth > 0 {
            self.at += find_in_block(&self.text[self.at..])?;
            match self.text[self.at] {
                b'{' => depth += 1,
                b'}' => depth -= 1,
                _ => {}
            }
            self.at += free_text_len(&self.text[self.at..]).unwrap_or(1);
        }
        Some(())
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let rest = &self.text[self.at..];
            let first = *rest.first()?;
            let free_text = free_text_len(rest);
            let len = free_text.unwrap_or_else(|| word_len(rest).max(1));
            self.at += len;
            if first == b'"' || (free_text.is_none() && !first.is_ascii_whitespace()) {
                return Some(&rest[..len]);
            }
        }
    }
}
