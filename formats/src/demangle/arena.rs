//! Keeping the pieces of one name until all of it has been read.

use std::cell::OnceCell;

/// Owns texts, and lends each for as long as it lives itself.
///
/// The parser can then pass `&str` around where it would pass `String`. Without all the code that
/// clones and frees those, it adds much less to a program.
#[derive(Default)]
pub(super) struct Arena(OnceCell<Box<(String, Arena)>>);

impl Arena {
    /// Keeps a text in this empty arena. Returns the text, and an empty arena for the next.
    pub(super) fn keep(&self, text: String) -> (&str, &Self) {
        let (text, next) = &**self.0.get_or_init(|| Box::new((text, Self::default())));
        (text, next)
    }
}

impl Drop for Arena {
    /// Frees the texts in a loop, since there may be too many for a recursion.
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(mut link) = next {
            next = link.1.0.take();
        }
    }
}
