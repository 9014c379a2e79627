//! A manifest's text, and errors that point into it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, slice};

use toml::Spanned;

use super::schema::{File, Value};
use crate::{Error, Result};

pub(super) struct Source {
    pub(super) path: PathBuf,
    text: String,
}

impl Source {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).map_err(|error| Error::io(path, error))?;
        // A byte order mark overrides UTF-8: PowerShell's `>` writes UTF-16.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Self {
            path: path.to_owned(),
            text: text.into_owned(),
        };
        let malformed = source
            .text
            .find(|c| c == '\0' || (is_malformed && c == '\u{fffd}'));
        match malformed {
            Some(at) => {
                Err(source.blame(at..at, Error::invalid("this is not UTF-8; save it as that")))
            }
            None => Ok(source),
        }
    }

    pub(super) fn parse(&self) -> Result<File> {
        toml::from_str(&self.text).map_err(|error| {
            let message = error.message().replace("unknown field", "unknown key");
            let message = message.replace("missing field", "missing key");
            self.blame(error.span().unwrap_or_default(), Error::invalid(message))
        })
    }

    /// Adds the place to an error, and shows the line.
    pub(super) fn blame(&self, span: Range<usize>, error: Error) -> Error {
        let before = self.text.get(..span.start).unwrap_or_default();
        let number = before.split('\n').count();
        let line = self.text.lines().nth(number - 1).unwrap_or_default();
        let message = format!("{error}\n  {number} | {}", line.trim());
        let place = format!("{}:{number}", self.path.display());
        Error::new(error.kind(), message).within(place)
    }

    /// The items of an array; any other value stands for an array of itself.
    pub(super) fn items<'a>(&self, value: &'a Spanned<Value>) -> &'a [Spanned<Value>] {
        match value.get_ref() {
            Value::Array(items) => items,
            _ => slice::from_ref(value),
        }
    }

    /// The text of a value that is no array.
    pub(super) fn one<'a>(&'a self, value: &'a Spanned<Value>) -> Result<&'a str> {
        match value.get_ref() {
            Value::String(text) => Ok(text),
            Value::Bare => Ok(self.text.get(value.span()).unwrap_or_default()),
            Value::Array(_) => Err(self.blame(
                value.span(),
                Error::invalid("this takes one value, not an array"),
            )),
        }
    }

    pub(super) fn scalar<T>(
        &self,
        value: &Option<Spanned<Value>>,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let parse =
            |it: &Spanned<Value>| parse(self.one(it)?).map_err(|e| self.blame(it.span(), e));
        value.as_ref().map(parse).transpose()
    }

    /// Parses a list of GPUs, which is one string or an array.
    pub(super) fn list<T>(
        &self,
        value: &Option<Spanned<Value>>,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(value) = value else { return Ok(None) };
        let mut words = Vec::new();
        // One by one first, so that an error has its own line.
        for item in self.items(value) {
            let word = self.one(item)?;
            parse(word).map_err(|error| self.blame(item.span(), error))?;
            words.push(word);
        }
        let list = parse(&words.join(",")).map_err(|error| self.blame(value.span(), error));
        list.map(Some)
    }
}
