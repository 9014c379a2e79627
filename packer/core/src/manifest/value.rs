//! The values of a manifest, each of which can point at its own line in an error.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, slice};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{self, Context, Error, ErrorKind, Result};

struct Document {
    path: PathBuf,
    text: String,
}

/// A value in a manifest.
#[derive(Clone)]
pub struct Value {
    document: Arc<Document>,
    /// Where it starts in the document's text.
    offset: usize,
    shape: Shape,
}

#[derive(Clone)]
enum Shape {
    /// A string, or the text of a number or boolean as it was written, since 12.10 is not 12.1.
    Text(String),
    Array(Vec<Value>),
    /// Each key with its offset and its value.
    Table(Vec<(String, usize, Value)>),
}

impl Document {
    /// Adds the file and the number of the line at `offset` to an error, and shows that line.
    fn blame(&self, offset: usize, error: Error) -> Error {
        let before = self.text.get(..offset).unwrap_or_default();
        let number = before.split('\n').count();
        let line = self.text.lines().nth(number - 1).unwrap_or_default();
        let error = error.reword(|message| format!("{message}\n  {number} | {}", line.trim()));
        error.within(format_args!("{}:{number}", self.path.display()))
    }
}

impl Value {
    /// Reads a TOML file as one value.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).within(path.display())?;
        let text = kernpack_formats::text::decode(&bytes).into_owned();
        let document = Arc::new(Document {
            path: path.to_owned(),
            text,
        });
        // Decoding leaves these characters for Latin-1, and for UTF-16 without a byte order mark.
        if let Some(offset) = document.text.find(['\0', char::REPLACEMENT_CHARACTER]) {
            return Err(
                document.blame(offset, error::invalid("this is not UTF-8; save it as that"))
            );
        }
        let table = DeTable::parse(&document.text).map_err(|cause| {
            let offset = cause.span().unwrap_or_default().start;
            let message = cause.message().to_owned();
            let error = error::from_cause(ErrorKind::InvalidArgument, cause);
            document.blame(offset, error.reword(|_| message))
        })?;
        let table = Spanned::new(0..0, DeValue::Table(table.into_inner()));
        Ok(Self::new(&table, &document))
    }

    fn new(value: &Spanned<DeValue<'_>>, document: &Arc<Document>) -> Self {
        let shape = match value.get_ref() {
            DeValue::String(text) => Shape::Text(text.to_string()),
            DeValue::Array(items) => {
                Shape::Array(items.iter().map(|item| Self::new(item, document)).collect())
            }
            DeValue::Table(table) => {
                let entries = table.iter().map(|(key, value)| {
                    let value = Self::new(value, document);
                    (key.get_ref().to_string(), key.span().start, value)
                });
                Shape::Table(entries.collect())
            }
            _ => Shape::Text(document.text[value.span()].to_owned()),
        };
        Self {
            document: document.clone(),
            offset: value.span().start,
            shape,
        }
    }

    /// Adds this value's file and line to an error.
    pub fn blame(&self, error: Error) -> Error {
        self.document.blame(self.offset, error)
    }

    pub fn text(&self) -> Result<&str> {
        let other = match &self.shape {
            Shape::Text(text) => return Ok(text),
            Shape::Array(_) => "an array",
            Shape::Table(_) => "a table",
        };
        Err(self.blame(error::invalid(format!("this takes one value, not {other}"))))
    }

    /// What `parse` makes of a single value.
    pub fn parse_text<T>(&self, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
        parse(self.text()?).map_err(|error| self.blame(error))
    }

    pub fn as_array(&self) -> Option<&[Self]> {
        match &self.shape {
            Shape::Array(items) => Some(items),
            _ => None,
        }
    }

    /// The items of an array. Any other value stands for an array of itself.
    pub fn items(&self) -> &[Self] {
        self.as_array().unwrap_or(slice::from_ref(self))
    }

    /// The text of each of the [`items`](Self::items).
    pub fn texts(&self) -> Result<Vec<String>> {
        let owned = |item: &Self| Ok(item.text()?.to_owned());
        self.items().iter().map(owned).collect()
    }

    /// The entries of a table: each key, with its offset in the text and its value.
    pub fn entries(&self) -> Result<&[(String, usize, Self)]> {
        match &self.shape {
            Shape::Table(entries) => Ok(entries),
            _ => Err(self.blame(error::invalid("expected a table"))),
        }
    }

    /// Fails unless this is a table that has no other keys than the `known` ones.
    pub fn check_keys(&self, known: &[&str]) -> Result<()> {
        for (key, offset, _) in self.entries()? {
            if !known.contains(&key.as_str()) {
                let known = known.join("`, `");
                let message = format!("unknown key `{key}`, expected one of `{known}`");
                return Err(self.document.blame(*offset, error::invalid(message)));
            }
        }
        Ok(())
    }

    /// The value of a key, if this is a table that has the key.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let (.., value) = self.entries().ok()?.iter().find(|(own, ..)| own == key)?;
        Some(value)
    }

    /// The value of a key that the table must have.
    pub fn require(&self, key: &str) -> Result<&Value> {
        self.get(key)
            .ok_or_else(|| self.blame(error::invalid(format!("missing key `{key}`"))))
    }

    /// What `parse` makes of a key's single value, if the table has the key.
    pub fn parse<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.get(key)
            .map(|value| value.parse_text(parse))
            .transpose()
    }

    /// What `parse` makes of a list of GPUs or targets, which is one string or an array.
    pub fn parse_list<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let Some(list) = self.get(key) else {
            return Ok(None);
        };
        // Each item is parsed alone first, so that an error points at that item's line.
        for item in list.items() {
            item.parse_text(&parse)?;
        }
        parse(&list.texts()?.join(","))
            .map(Some)
            .map_err(|error| list.blame(error))
    }
}
