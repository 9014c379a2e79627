//! The types in a symbol.

use std::mem;

use super::{PackState, Parser, Role};

/// The codes of the built-in types.
#[rustfmt::skip]
const BUILT_IN: [(&str, &str); 27] = [
    ("v", "void"), ("b", "bool"), ("c", "char"), ("a", "signed char"), ("h", "unsigned char"),
    ("s", "short"), ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"), ("l", "long"),
    ("m", "unsigned long"), ("x", "long long"), ("y", "unsigned long long"), ("n", "__int128"),
    ("o", "unsigned __int128"), ("f", "float"), ("d", "double"), ("e", "long double"),
    ("g", "__float128"), ("w", "wchar_t"), ("z", "..."), ("Dh", "half"), ("DF16_", "_Float16"),
    ("Ds", "char16_t"), ("Di", "char32_t"), ("Du", "char8_t"), ("Dn", "std::nullptr_t"),
];

/// A type's text, split where a declared name would stand: `float (*` and `)(int)`.
#[derive(Clone, Default)]
pub(super) struct Type {
    before: String,
    after: String,
    /// The position of the template parameter that this type was given as, if it was.
    pub(super) parameter: Option<usize>,
}

impl Type {
    pub(super) fn named(name: &str) -> Self {
        Self::new(name.to_owned(), String::new())
    }

    fn new(before: String, after: String) -> Self {
        Self {
            before,
            after,
            parameter: None,
        }
    }

    pub(super) fn text(&self) -> String {
        [&*self.before, &self.after].concat()
    }

    pub(super) fn len(&self) -> usize {
        self.before.len() + self.after.len()
    }

    /// A pointer or reference to this type. One to an array or function needs parentheses.
    fn behind(self, sign: &str) -> Self {
        match self.after.is_empty() || self.after.starts_with(')') {
            true => Self::new(self.before + sign, self.after),
            false => Self::new(
                format!("{} ({sign}", self.before),
                format!("){}", self.after),
            ),
        }
    }
}

/// A list with commas. The expansion of an empty pack has no text, and is left out.
pub(super) fn joined(items: &[String]) -> String {
    let mut list = String::new();
    for item in items.iter().filter(|item| !item.is_empty()) {
        list.extend([if list.is_empty() { "" } else { ", " }, item]);
    }
    list
}

impl Parser<'_> {
    /// `<type>`.
    pub(super) fn parse_type(&mut self) -> Option<Type> {
        self.room = self.room.checked_sub(1)?;
        match BUILT_IN.iter().find(|(code, _)| self.eat(code)) {
            Some((_, name)) => Some(Type::named(name)),
            None => self.nested(Self::compound_type),
        }
    }

    /// Any type that is not built in. Later parts can refer to each.
    fn compound_type(&mut self) -> Option<Type> {
        let qualifiers = self.qualifiers();
        let found = if !qualifiers.is_empty() {
            let inner = self.parse_type()?;
            // `const T` is `T` if that is `const` already.
            let added = if inner.before.ends_with(&qualifiers) {
                ""
            } else {
                &qualifiers
            };
            Type::new(inner.before + added, inner.after)
        } else if self.eat("P") {
            self.parse_type()?.behind("*")
        } else if self.eat("R") {
            self.parse_type()?.behind("&")
        } else if self.eat("O") {
            self.parse_type()?.behind("&&")
        } else if self.eat("M") {
            let class = self.parse_type()?.text();
            self.parse_type()?.behind(&format!(" {class}::*"))
        } else if self.eat("F") {
            let (result, parameters) = (self.parse_type()?, self.parameters()?);
            self.expect("E")?;
            Type::new(result.text(), parameters)
        } else if self.eat("A") {
            self.array()?
        } else if self.eat("Dp") {
            self.expansion()?
        } else if self.peek()? == b'T' {
            let parameter = self.template_parameter()?;
            if self.peek() == Some(b'I') {
                self.remember(&parameter)?;
                Type::named(&(parameter.text() + &self.template_arguments()?.0))
            } else {
                parameter
            }
        } else if self.peek()? == b'S' && !self.rest.starts_with("St") {
            let earlier = self.substitution()?;
            if self.peek() != Some(b'I') {
                return Some(earlier);
            }
            Type::named(&(earlier.text() + &self.template_arguments()?.0))
        } else {
            Type::named(&self.name(Role::Type)?.text)
        };
        self.remember(&found).and(Some(found))
    }

    /// `<CV-qualifiers>`, each with a blank before it.
    pub(super) fn qualifiers(&mut self) -> String {
        let mut text = String::new();
        for (code, word) in [("r", " restrict"), ("V", " volatile"), ("K", " const")] {
            if self.eat(code) {
                text.insert_str(0, word);
            }
        }
        text
    }

    /// `<array-type>`, after its `A`.
    fn array(&mut self) -> Option<Type> {
        let len = match self.peek()? {
            b'0'..=b'9' | b'_' => self.take_until(b'_')?.to_owned(),
            _ => self.value().filter(|_| self.eat("_"))?,
        };
        let element = self.parse_type()?;
        let after = format!(" [{len}]{}", element.after);
        Some(Type::new(element.before, after))
    }

    /// The pattern after `Dp`, once for each element of the pack that it refers to.
    fn expansion(&mut self) -> Option<Type> {
        let outer = mem::take(&mut self.pack);
        let (start, remembered) = (self.rest, self.substitutions.len());
        let mut elements = vec![self.parse_type()?.text()];
        let len = self.pack.len.unwrap_or(1);
        for element in 1..len {
            self.pack = PackState { element, len: None };
            self.rest = start;
            self.substitutions.truncate(remembered);
            elements.push(self.parse_type()?.text());
        }
        self.pack = outer;
        elements.truncate(len);
        Some(Type::named(&joined(&elements)))
    }

    /// `<bare-function-type>` without a result: the parameters, in parentheses.
    pub(super) fn parameters(&mut self) -> Option<String> {
        let mut parameters = Vec::new();
        while !self.is_at_end_of_list() {
            parameters.push(self.parse_type()?.text());
        }
        parameters.retain(|parameter| parameter != "void");
        Some(format!("({})", joined(&parameters)))
    }

    /// Whether no more types follow. clang adds suffixes such as `.intern.8e5c` to static symbols.
    pub(super) fn is_at_end_of_list(&self) -> bool {
        matches!(self.peek(), None | Some(b'E' | b'.' | b'_'))
    }
}
