//! The keys of a manifest.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess};
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub(super) output: Option<Spanned<Value>>,
    pub(super) inputs: Option<Spanned<Value>>,
    pub(super) arch: Option<Spanned<Value>>,
    pub(super) flags: Option<Spanned<Value>>,
    pub(super) level: Option<Spanned<Value>>,
    pub(super) gpus: Option<Spanned<Value>>,
    #[serde(default)]
    pub(super) meta: BTreeMap<String, Spanned<Value>>,
    #[serde(default, rename = "module", deserialize_with = "modules")]
    pub(super) modules: Vec<Module>,
    #[serde(default)]
    pub(super) check: Check,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct Module {
    pub(super) name: Option<Spanned<Value>>,
    pub(super) inputs: Spanned<Value>,
    pub(super) arch: Option<Spanned<Value>>,
    pub(super) flags: Option<Spanned<Value>>,
    #[serde(default)]
    pub(super) meta: BTreeMap<String, Spanned<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a table"
)]
pub(super) struct Check {
    pub(super) gpus: Option<Spanned<Value>>,
    pub(super) driver: Option<Spanned<Value>>,
    pub(super) native: bool,
    pub(super) allow_partial: bool,
    pub(super) max_size: Option<Spanned<Value>>,
    pub(super) only: Option<Spanned<Value>>,
}

/// As a `Vec`, but says what to write in place of `[module]`.
fn modules<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Module>, D::Error> {
    struct Visitor;
    impl<'de> de::Visitor<'de> for Visitor {
        type Value = Vec<Module>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("`[[module]]`, with two pairs of brackets")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
        }
    }
    deserializer.deserialize_seq(Visitor)
}

pub(super) enum Value {
    String(String),
    /// A number or boolean. It counts as the text that was written, since 12.10 is not 12.1.
    Bare,
    Array(Vec<Spanned<Value>>),
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> de::Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quoted string, a number or an array")
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::String(text.to_owned()))
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value, E> {
        Ok(Value::Bare)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value, E> {
        Ok(Value::Bare)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Value, E> {
        Ok(Value::Bare)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Value::Array)
    }
}
