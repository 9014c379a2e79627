//! The top-level statements of a PTX text. Function bodies are skipped, not parsed.

use super::lexer::Lexer;
use crate::{Error, KernelInfo, Result};

/// What a text defines.
#[derive(Default)]
pub(super) struct Outline {
    pub(super) address_64: bool,
    pub(super) kernels: Vec<KernelInfo>,
    /// The names of the variables in global and constant memory.
    pub(super) variables: Vec<String>,
    /// Whether there is a variable, or a function for the linker.
    pub(super) has_other_definitions: bool,
}

impl Outline {
    pub(super) fn read(mut lexer: Lexer<'_>) -> Result<Self> {
        let mut outline = Self::default();
        while let Some(token) = lexer.next() {
            match token {
                b".address_size" => outline.address_64 = lexer.next() == Some("64".as_bytes()),
                b".visible" | b".weak" | b".common" | b".extern" | b".entry" | b".func"
                | b".global" | b".const" | b".shared" | b".section" => {
                    let start = lexer.offset() - token.len();
                    outline
                        .statement(token, start, &mut lexer)
                        .ok_or_else(|| Error::damaged("the PTX is cut off inside a definition"))?;
                }
                _ => {}
            }
        }
        Ok(outline)
    }

    /// Reads up to the `;` or the block that ends a statement; `None` if the text ends first.
    fn statement<'a>(
        &mut self,
        first: &'a [u8],
        start: usize,
        lexer: &mut Lexer<'a>,
    ) -> Option<()> {
        let mut tokens = vec![first];
        let has_block = loop {
            match lexer.next()? {
                b"{" => break true,
                // A pragma between a kernel's parameters and its body has a semicolon of its own.
                b";" if !tokens.last()?.starts_with(b"\"") => break false,
                token => tokens.push(token),
            }
        };
        if has_block {
            lexer.skip_block()?;
        }

        let has_linkage = matches!(first, b".visible" | b".weak" | b".common");
        match &tokens[usize::from(has_linkage)..] {
            [b".entry", name, signature @ ..] if has_block => self.kernels.push(KernelInfo {
                name: String::from_utf8_lossy(name).into_owned(),
                code_size: (lexer.offset() - start) as u64,
                parameters: parameter_sizes(signature),
                ..KernelInfo::default()
            }),
            [b".global" | b".const", declaration @ ..] => {
                self.has_other_definitions = true;
                // The name follows the alignment, attributes and type, which start with other signs.
                let is_name = |token: &&&[u8]| {
                    matches!(token, [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' | b'%', ..])
                };
                let name = declaration.iter().find(is_name);
                (self.variables)
                    .extend(name.map(|name| String::from_utf8_lossy(name).into_owned()));
            }
            [b".func", ..] if first == b".visible" && has_block => {
                self.has_other_definitions = true
            }
            _ => {}
        }
        Some(())
    }
}

/// The sizes in `(.param .u64 p, .param .align 8 .b8 s[24])`; `None` for a type without a size.
fn parameter_sizes(signature: &[&[u8]]) -> Option<Vec<u32>> {
    let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u32>().ok();
    let list = signature.split(|&token| token == b")").next()?;
    let parameters = list.split(|&token| token == b".param").skip(1);
    parameters
        .map(|tokens| {
            let bits = tokens.iter().find_map(|token| match token {
                [b'.', b'b' | b'u' | b's' | b'f', digits @ ..] => number(digits),
                _ => None,
            })?;
            let count = tokens
                .iter()
                .skip_while(|&&token| token != b"[")
                .nth(1)
                .map_or(Some(1), |digits| number(digits))?;
            count.checked_mul(bits / 8)
        })
        .collect()
}
